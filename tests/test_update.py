"""`gclr update`."""

import numpy as np
import pandas as pd
import pytest

import gclr
from benchmarks.generated import planted_graph
from tests.helpers import TOPICS, described, run_gclr, topic_tables, write_graph
from tests.scripted_reader import last_line

NODES, EDGES = topic_tables(60)
IS_OLD = NODES.index % 3 > 0
OLD, NEW = NODES[IS_OLD], NODES[~IS_OLD]
OFFLINE = {"encoder": "tfidf", "model": "none"}
COMMANDS = {
    "cluster": lambda out, edges=EDGES: gclr.cluster(OLD, edges, k=3, out=out, **OFFLINE),
    "learn": lambda out, edges=EDGES: gclr.learn(OLD.assign(label=OLD.label[::4]), edges, out=out, **OFFLINE),
    "label": lambda out, edges=EDGES: gclr.label(
        OLD, edges, codebook=list(TOPICS), hide_labels=True, out=out, **OFFLINE
    ),
}


@pytest.fixture(params=COMMANDS)
def run(request, tmp_path):
    return COMMANDS[request.param](tmp_path / "run")


def files_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("given", ["the new", "all"])
def test_old_rows_stay_exactly_and_new_ones_join_their_topics(run, given, tmp_path):
    names = run.assignments.label[[0, 40, 80]].tolist()
    gclr.correct(run, pd.Series({"001": names[2]}), only_these=True)
    before = gclr.rename(run, names[0], "The game")
    files, graph = files_of(run.folder), (NEW if given == "the new" else NODES)[["id", "text"]]
    result = gclr.update(run, graph, EDGES, out=tmp_path / "next")
    table = result.assignments
    assert files_of(run.folder) == files
    assert [each.name for each in result.folder.glob(".*")] == [".gclr"]
    pd.testing.assert_frame_equal(table[: len(OLD)], before.assignments)
    assert result.codebook == before.codebook
    assert table.id[len(OLD) :].tolist() == NEW.id.tolist()
    assert table.label[len(OLD) :].tolist() == np.repeat(["The game", *names[1:]], 20).tolist()
    assert sum(each["size"] for each in result.summary["classes"]) == result.summary["graph"]["nodes"] == len(NODES)
    assert "004" in [each.node_id for each in gclr.explain(result, "003").neighbours]
    assert "003" in [each.node_id for each in gclr.explain(result, "004").neighbours]
    assert "came with update 1" in str(gclr.explain(result, "003"))
    assert gclr.update(run, graph, EDGES, out=tmp_path / "next").assignments.equals(table)
    assert gclr.assign(result, NODES, EDGES).set_index("id").label.equals(table.set_index("id").label[NODES.id])
    assert (
        len(
            gclr.split(
                gclr.correct(result, gclr.review(result).assign(label=lambda rows: rows.guess)), 1
            ).codebook.classes
        )
        == 4
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_a_changed_text_is_labelled_again_unless_a_person_labelled_it(command, tmp_path):
    run = COMMANDS[command](tmp_path, edges=None)  # links would go on speaking for the old label
    names = run.assignments.label[[0, 40, 80]].tolist()
    gclr.correct(run, pd.Series({"004": names[0]}), only_these=True)
    result = gclr.update(run, pd.DataFrame({"id": ["002", "004"], "text": "comet orbit astronomy nebula"}))
    assert result.assignments[["label", "source"]][1:3].to_numpy().tolist() == [
        [names[2], "graph"],
        [names[0], "person"],
    ]
    assert gclr.explain(result, "002").text.startswith("comet")
    assert (len(result.assignments), result.summary["updates"][0]["changed"]) == (len(OLD), 2)


def test_only_the_earlier_rows_may_have_hidden_labels(tmp_path):
    result = gclr.update(COMMANDS["label"](tmp_path), NODES.assign(label=NODES.label.where(IS_OLD)))
    assert result.summary["metrics"] is None


def test_a_changed_text_keeps_its_links(run):
    result = gclr.update(run, pd.DataFrame({"id": ["001", "061", "121"], "text": ["see above", "see below", "same"]}))
    assert result.assignments.label.equals(run.assignments.label)
    assert result.summary["graph"]["edges"]["kept"] == run.summary["graph"]["edges"]["kept"]


def test_a_given_label_outlasts_a_changed_text_and_a_late_one_is_pointed_out():
    nodes = OLD.assign(label=OLD.label[:2]).reset_index(drop=True)
    run, comet = gclr.label(nodes, codebook=list(TOPICS), **OFFLINE), "comet orbit astronomy"
    result = gclr.update(run, nodes[:2].assign(text=comet, label=[None, "baking"]))
    assert result.assignments[["label", "source"]][:2].to_numpy().tolist() == [
        ["football", "given"],
        ["baking", "given"],
    ]
    with pytest.warns(gclr.GclrWarning, match="differs from the run for 3 earlier"):
        assert gclr.update(run, nodes[5:8].assign(label="baking")).assignments.equals(run.assignments)


def test_labels_under_a_former_name_still_count():
    answers = NODES[["id", "label"]]
    run = gclr.label(OLD[["id", "text"]], codebook=list(TOPICS), answers=answers, budget=20, encoder="tfidf")
    gclr.rename(run, "football", "The game")
    gclr.merge(run, ["baking", "The game"], name="Hobbies")
    result = gclr.update(run, NEW.assign(label=NEW.label[:1]), answers=answers, budget="100%")
    assert result.assignments.llm_label[len(OLD) + 1 :].tolist() == ["Hobbies"] * 39 + ["astronomy"] * 20
    assert gclr.correct(result, pd.Series({"179": "Football"}), only_these=True).assignments.label[119] == "Hobbies"
    gclr.split(run, "Hobbies")
    with pytest.raises(gclr.GclrError, match="No label can equal those"):
        gclr.update(run, NEW[["id", "text"]], answers=answers, target=0.9)


def test_edited_descriptions_are_taken_over_and_edited_names_pointed_out(tmp_path):
    file = COMMANDS["label"](tmp_path).folder / "codebook.yaml"
    file.write_text("classes: [{name: football, description: Mine.}, baking, astronomy]")
    assert gclr.update(tmp_path, NEW[["id", "text"]]).codebook.classes[0].description == "Mine."
    file.write_text("classes: [soccer, baking, astronomy]")
    with pytest.warns(gclr.GclrWarning, match="gclr rename"):
        gclr.update(tmp_path, NEW[["id", "text"]])


def test_with_nothing_new_it_is_the_same_run(run):
    result = gclr.update(run, OLD[["id", "text"]])
    pd.testing.assert_frame_equal(result.assignments, run.assignments)
    assert (result.summary["updates"][0]["added"], result.summary["updates"][0]["changed"]) == (0, 0)


def test_only_new_texts_are_asked_about_with_the_runs_model_and_share(engine):
    run = gclr.label(OLD[["id", "text"]], codebook=list(TOPICS), model="scripted", encoder="tfidf", budget=30)
    engine.requests.clear()
    result = gclr.update(run, NODES[["id", "text"]])
    assert len(engine.requests) == result.summary["llm"]["asked"] == 15
    assert {last_line(each, "Document: ") for each in engine.requests} <= set(NEW.text)
    assert result.assignments.llm_label.count() == 45
    assert len(pd.read_parquet(gclr.run.result.folder_of(result) / "evidence.parquet")) == 45


def test_only_new_texts_are_encoded_even_without_the_cache(tmp_path):
    run = gclr.label(OLD[["id", "text"]], codebook=list(TOPICS), model="none")
    result = gclr.update(run, NODES[["id", "text"]], cache=tmp_path / "another")
    assert result.summary["features"]["encoded"] == NEW.text.nunique()
    assert (result.assignments.set_index("id").label[NODES.id] == NODES.label.array).all()


def test_a_new_topic_becomes_a_class_once_and_a_surge_does_not(tmp_path):
    random = np.random.default_rng(0)
    centres, words = random.normal(size=(4, 48)), [*TOPICS.values(), "chess rook pawn bishop gambit castling"]

    def week(*counts):
        topics = np.repeat(range(4), counts)
        texts = [" ".join(random.choice(words[each].split(), 6)) + f" {random.integers(10**6)}" for each in topics]
        vectors = list(centres[topics] + 0.7 * random.normal(size=(len(topics), 48)))
        return pd.DataFrame(
            {"id": random.integers(10**9, size=len(topics)).astype(str), "text": texts, "embedding": vectors}
        )

    run = gclr.label(week(100, 100, 100, 0), codebook=list(TOPICS), model="none")
    second = gclr.update(run, week(10, 150, 10, 30), out=tmp_path / "second")
    *_, found = second.summary["classes"]
    assert (len(second.codebook.classes), found["new"], found["size"]) == (4, True, 30)
    assert set(found["name"].lower().replace(",", "").split()) <= set(words[3].split())
    page = (second.folder / "report.html").read_text()
    assert f"New class: {found['name']}" in page
    assert "Growing: baking" in page
    later = week(10, 10, 10, 30)
    answers = later[["id"]].assign(label=np.repeat([*TOPICS, "baking"], [10, 10, 10, 30]))
    overruled = gclr.update(run, later, answers=answers)
    assert [each["size"] for each in overruled.summary["classes"]] == [110, 140, 110]
    assert set(gclr.assign(overruled, week(0, 0, 0, 5)).label) <= set(TOPICS)
    third = gclr.update(second, week(10, 10, 10, 40))
    assert [(each.get("new"), each["size"]) for each in third.summary["classes"]][3:] == [(False, 70)]


def test_updates_in_a_row_stay_about_as_accurate_as_a_fresh_run():
    nodes = planted_graph(2000, 4, words=30).tables()[0]
    options = {"codebook": described(4), "answers": nodes[["id", "label"]], "budget": "10%", "encoder": "tfidf"}
    run = gclr.label(nodes[["id", "text"]][:1200], **options)
    for first in range(1200, 2000, 200):
        run = gclr.update(run, nodes[["id", "text"]][first : first + 200], answers=options["answers"])
    fresh = gclr.label(nodes[["id", "text"]], **options)
    assert run.assignments.llm_label.count() == 200
    assert (run.assignments.label == nodes.label).mean() > (fresh.assignments.label == nodes.label).mean() - 0.02


def test_rows_without_ids_replace_none_of_the_runs():
    run = gclr.cluster(OLD.text.tolist(), k=3, **OFFLINE)
    assert len(gclr.update(run, [*OLD.text, *NEW.text]).assignments) == len(NODES)
    with pytest.warns(gclr.GclrWarning, match="numbered from 120"):
        result = gclr.update(run, NEW.text.tolist())
    assert result.assignments.id.tolist() == list(range(len(NODES)))
    assert gclr.export(result, NEW.text.tolist()).label.tolist() == result.assignments.label[120:].tolist()
    with pytest.warns(gclr.GclrWarning, match="numbered from 120"):
        assert len(gclr.update(run, NEW[["text"]].reset_index(drop=True).drop(3)).assignments) == len(NODES) - 1
    with pytest.raises(gclr.GclrError, match="in another order"):
        gclr.update(run, [*NEW.text, *OLD.text])


def test_a_stored_run_does_not_decide_where_texts_go(server, tmp_path):
    options = {"codebook": list(TOPICS), "encoder": "tfidf", "model": "served", "out": tmp_path / "run"}
    run = gclr.label(OLD[["id", "text"]], endpoint=server.url, **options)
    with pytest.raises(gclr.GclrError, match="add --endpoint"):
        gclr.update(run, NEW[["id", "text"]])
    assert gclr.update(run, NEW[["id", "text"]], endpoint=server.url).summary["llm"]["calls"] == 6
    assert gclr.update(run, NEW[["id", "text"]], model="none").summary["llm"]["asked"] == 0


@pytest.mark.parametrize(
    ("chosen", "cause"), [({"encoder": "other"}, "keeps the run's encoder"), ({}, "another --out")]
)
def test_what_an_update_cannot_do_is_refused(tmp_path, chosen, cause):
    run = COMMANDS["label"](tmp_path / "run")
    with pytest.raises(gclr.GclrError, match=cause):
        gclr.update(run, NEW, overwrite=True, **(chosen or {"out": run.folder}))


def test_from_the_shell_with_the_runs_table_of_answers(tmp_path):
    NODES[["id", "label"]].to_csv(tmp_path / "answers.csv", index=False)
    options = {"answers": tmp_path / "answers.csv", "budget": "10%", "hide_labels": True, "encoder": "tfidf"}
    gclr.label(OLD, codebook=list(TOPICS), out=tmp_path / "run", **options)
    done = run_gclr("update", tmp_path / "run", write_graph(tmp_path / "new", NEW), "--out", tmp_path / "next")
    assert "added 60 documents" in done.stdout, done.stderr
    assert "Asked about 6 documents" in done.stdout
