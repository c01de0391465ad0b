"""`gclr.label` with a scripted model."""

import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import yaml

import gclr
from benchmarks.generated import planted_graph
from gclr.llm.transcript import read_transcript
from gclr.methods.vgrl import PROMPT_TEMPLATES
from tests.helpers import TOPICS, described, topic_tables
from tests.scripted_reader import expects_the_documents_words, interrupt_after, last_line, whole_text

NODES, EDGES = topic_tables()
NODES = NODES.assign(text=NODES.text + " " + NODES.id)
BARE = NODES.drop(columns="label")
CODES = {"football": "Kestrel", "baking": "Marlin", "astronomy": "Osprey"}  # names that say nothing


@pytest.fixture
def label(tmp_path, engine):
    def run(nodes=BARE, edges=EDGES, classes=tuple(TOPICS), **chosen):
        (tmp_path / "classes.yaml").write_text(yaml.safe_dump({"classes": list(classes)}))
        return gclr.label(nodes, edges, codebook=tmp_path / "classes.yaml", **{"encoder": "tfidf"} | chosen)

    return run


def knows_the_codes(request):
    return [
        20 if option == CODES[last_line(request, "Document: ").split()[0]].lower() else 1 for option in request.options
    ]


def test_every_node_is_labelled_within_the_budget(label, engine, tmp_path):
    engine.choose, out = knows_the_codes, tmp_path / "run"
    result = label(classes=CODES.values(), budget=21, out=out)
    table, llm = pd.read_parquet(out / "assignments.parquet"), result.summary["llm"]

    assert table.id.tolist() == NODES.id.tolist()
    assert table.label.tolist() == NODES.label.map(CODES).tolist()
    assert table.confidence.between(0.5, 1).all()
    assert llm["asked"] == llm["calls"] == len(engine.requests) == table.llm_label.notna().sum() == 21
    assert table.source.tolist() == np.where(table.llm_label.notna(), "llm", "graph").tolist()
    assert all("Linked to: " in whole_text(request) for request in engine.requests)
    assert {each.subject for each in read_transcript(out / "prompts.jsonl")} == set(table.id[table.source == "llm"])
    assert safetensors.numpy.load_file(out / "model.safetensors")["answer_prior"].shape == (3,)
    assert "Kestrel" in (out / "report.html").read_text()
    asked = table[table.source == "llm"].iloc[0]
    assert f"The LLM said {asked.label}" in " ".join(str(gclr.explain(out, asked.id)).split())

    again = label(classes=CODES.values(), budget=21, out=out)
    pd.testing.assert_frame_equal(again.assignments, result.assignments)
    assert (again.summary["llm"]["calls"], len(engine.requests)) == (0, 21)


def test_a_full_budget_asks_about_every_node_with_text_and_no_label(label, engine):
    nodes = NODES.assign(label=NODES.label.where(NODES.index < 2), text=NODES.text.where(NODES.index != 7, " "))
    table = label(nodes, budget="100%").assignments
    assert table.index[table.llm_label.isna()].tolist() == [0, 1, 7]
    assert len(engine.requests) == 57
    assert table.label.tolist() == NODES.label.tolist()


def test_given_labels_are_kept_and_trained_on(label):
    given = NODES.label.map(CODES).where(NODES.index % 4 == 0)
    given[1] = "osprey"  # wrong, and in another case
    table = label(NODES.assign(label=given), classes=CODES.values(), model="none").assignments
    assert table.source.eq("given").equals(given.notna())
    assert (table.label[1], table.confidence[1]) == ("Osprey", 1)
    assert table.label.drop(1).tolist() == NODES.label.map(CODES).drop(1).tolist()


def test_hidden_labels_only_score(label, engine):
    spoilt = label(NODES.assign(label=NODES.label[::-1].array), hide_labels=True, budget=30)
    prompts, engine.requests = engine.requests, []
    bare = label(budget=30)
    pd.testing.assert_frame_equal(*(each.assignments.drop(columns="given_label") for each in (spoilt, bare)))
    assert len(prompts) == bare.summary["llm"]["cached"] == 30
    assert spoilt.summary["metrics"]["accuracy"] == pytest.approx(1 / 3)
    assert spoilt.summary["metrics"]["nmi"] == pytest.approx(1)


def test_doubtful_nodes_stay_unlabelled(label, tmp_path):
    nodes = pd.concat([BARE, pd.DataFrame({"id": ["mixed"], "text": ["football baking astronomy"]})])
    every = label(nodes, None, model="none").assignments
    bar = every.confidence.iloc[-1] + 1e-6
    result = label(nodes, None, model="none", min_confidence=bar, out=tmp_path / "run")
    table = result.assignments
    assert table.label.isna().equals(every.confidence < bar)
    assert 0 < result.summary["unlabelled"] == table.label.isna().sum() < 10
    assert table.predicted_label.equals(every.label)
    assert "too doubtful" in str(gclr.explain(tmp_path / "run", "mixed"))


def test_a_table_is_used_whole_and_in_any_case_unless_there_is_a_budget(label, tmp_path):
    shouted = NODES[["id"]].assign(label=NODES.label.str.upper())
    pd.concat([shouted, NODES[["id", "label"]][:5]]).to_csv(tmp_path / "all.csv", index=False)
    assert label(answers=tmp_path / "all.csv").assignments.llm_label.tolist() == NODES.label.tolist()
    assert label(answers=tmp_path / "all.csv", budget="10%").summary["llm"]["asked"] == 6
    clustered = gclr.cluster(BARE, EDGES, answers=tmp_path / "all.csv", encoder="tfidf").assignments
    assert clustered.label.tolist() == clustered.llm_label.tolist() == shouted.label.tolist()


def test_rows_of_a_table_beyond_the_budget_change_nothing(label, tmp_path):
    NODES[["id", "label"]].to_csv(tmp_path / "all.csv", index=False)
    first = label(answers=tmp_path / "all.csv", budget=15).assignments
    NODES[["id"]].assign(label=first.llm_label.fillna("spoilt")).to_csv(tmp_path / "spoilt.csv", index=False)
    pd.testing.assert_frame_equal(label(answers=tmp_path / "spoilt.csv", budget=15).assignments, first)
    assert first.source.value_counts()["answers"] == 15
    with pytest.raises(gclr.GclrError, match="name no class of the codebook, such as 'spoilt'"):
        label(answers=tmp_path / "spoilt.csv", budget="100%")


def test_hundreds_of_classes_go_through_a_shortlist(label, engine):
    nodes, edges = planted_graph(nodes=4000, classes=200, words=80, links_per_node=8).tables()
    truth = dict(zip(nodes.id, nodes.label, strict=True))
    engine.choose = lambda request: [
        50 if option == truth[last_line(request, "Document: ").split()[0]] else 1 for option in request.options
    ]
    nodes = nodes.assign(text=nodes.id + " " + nodes.text)
    scores = label(nodes, edges, described(200), budget=150, shortlist=10, hide_labels=True).summary["metrics"]
    assert {whole_text(request).count("\n- class ") for request in engine.requests} == {10}
    assert scores["answer_accuracy"] > 0.9
    assert scores["accuracy"] > 0.85


def test_with_nothing_to_shortlist_by_every_class_is_offered(label, engine):
    engine.choose = knows_the_codes
    assert label(classes=CODES.values(), shortlist=2, budget=21).assignments.label.equals(NODES.label.map(CODES))


def test_a_codebook_may_be_given_as_an_object_or_as_names(label):
    from_file = label(model="none")
    for codebook in (from_file.codebook, list(TOPICS)):
        result = gclr.label(BARE, EDGES, codebook=codebook, model="none", encoder="tfidf")
        pd.testing.assert_frame_equal(result.assignments, from_file.assignments)
    with pytest.raises(gclr.GclrError, match="'codebook' is required"):
        gclr.label(BARE, EDGES)


def test_a_liking_for_one_name_is_calibrated_away_but_a_large_class_is_not(label, engine):
    nodes = NODES[(NODES.label == "football") | (NODES.index % 5 == 0)]
    engine.choose = lambda request: np.multiply(expects_the_documents_words(request), [1, 60, 1])
    assert set(label(nodes, None, budget="100%", hide_labels=True, calibrate=False).assignments.llm_label) == {"baking"}
    assert label(nodes, None, budget="100%", hide_labels=True).assignments.llm_label.tolist() == nodes.label.tolist()


def test_summaries_and_reasoning_come_before_the_choice(label, engine, tmp_path):
    result = label(budget=10, preset="paper", out=tmp_path / "run")
    assert [len(engine.of(role)) for role in ("enhancer", "reasoner", "predictor")] == [10, 10, 10]
    asked = result.assignments.id[result.assignments.llm_label.notna()].iloc[0]
    assert gclr.explain(tmp_path / "run", asked).reasoning == "Going by its words."


def test_some_failed_rows_are_counted_and_most_end_the_run(label, engine, tmp_path):
    engine.choose = lambda request: None if "Document: baking" in whole_text(request) else [1, 2, 3]
    with pytest.warns(gclr.GclrWarning, match="Skipped 20 .*'020', '021'.*scripted failure"):
        llm = label(budget="100%").summary["llm"]
    assert (llm["asked"], llm["answered"], llm["failed"]) == (60, 40, 20)

    engine.choose, engine.requests = lambda _: None, []
    many, edges = topic_tables(300, seed=1)
    with pytest.raises(gclr.GclrError, match=r"failed on 8 of 8 questions: scripted failure"):
        label(many.drop(columns="label"), edges, budget="100%", out=tmp_path / "run")
    assert len(engine.requests) == 8
    assert not (tmp_path / "run" / "summary.json").exists()
    label(model="none", out=tmp_path / "run")  # nothing was kept, so nothing stands in the way


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_interrupted_run_continues_from_its_folder_alone(label, engine, tmp_path, overwrite):
    options = {"budget": 50, "out": tmp_path / "run"}
    whole = label(budget=50, cache=tmp_path / "other").assignments
    if overwrite:
        former = label(model="none", out=tmp_path / "run").assignments
    interrupt_after(engine, 24)
    with pytest.raises(KeyboardInterrupt):
        label(**options, overwrite=overwrite)
    if overwrite:
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "run" / "assignments.parquet"), former)
    shutil.rmtree(tmp_path / "cache")

    interrupt_after(engine, 1000)
    for changed in (
        {"nodes": BARE.replace("football", "soccer", regex=True)},
        {"classes": [*TOPICS, "chess"]},
        {"seed": 1},
    ):
        with pytest.raises(gclr.GclrError, match="other input or settings"):
            label(**options, **changed)
    result = label(**options, overwrite=overwrite, max_replicas=3)
    assert len(engine.requests) == result.summary["llm"]["calls"] == 50 - 20
    pd.testing.assert_frame_equal(result.assignments, whole)


def test_overwrite_never_mixes_in_another_runs_answers(label, engine, tmp_path):
    interrupt_after(engine, 24)
    with pytest.raises(KeyboardInterrupt):
        label(budget=50, out=tmp_path / "run")
    interrupt_after(engine, 1000)
    table = label(classes=list(TOPICS)[::-1], budget=50, out=tmp_path / "run", overwrite=True).assignments
    assert len(engine.requests) == 50
    assert table.llm_label.dropna().equals(NODES.label[table.llm_label.notna()].rename("llm_label"))


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"classes": ["one"]}, "from 2 to 2,000 classes"),
        ({"classes": ["Case based", "case_based"]}, "read the same"),
        ({"nodes": NODES, "classes": ["football", "baking"]}, "codebook lacks .*'astronomy'.*--hide-labels"),
        ({"classes": CODES.values(), "model": "none"}, "nothing to label by"),
        ({"min_confidence": 80}, "min_confidence"),
        ({"min_replicas": 2}, "min_replicas cannot be above"),
    ],
)
def test_bad_input_names_its_cause(label, engine, chosen, cause):
    with pytest.raises(gclr.GclrError, match=cause):
        label(**chosen)
    assert not engine.requests


@pytest.mark.parametrize("rows", [[0, 1, 20], [0, 20, 40, 1, 21, 41, 2]])
def test_answers_that_are_too_few_to_judge_stand(label, engine, rows):
    engine.choose, nodes = knows_the_codes, NODES.iloc[rows]
    table = label(nodes.drop(columns="label"), None, CODES.values(), budget="100%").assignments
    assert table.label.tolist() == nodes.label.map(CODES).tolist()


@pytest.mark.parametrize("chosen", [{"context": "node"}, {"context": "excerpts"}, {"reasoning": "zero_shot"}])
def test_a_copy_of_our_template_gives_the_same_questions(label, engine, tmp_path, chosen):
    nodes = NODES.assign(text=NODES.text * (1 + NODES.index % 3 * 4), label=NODES.label.where(NODES.index % 7 == 0))
    (tmp_path / "mine").mkdir()
    shutil.copy(PROMPT_TEMPLATES / "predict.jinja", tmp_path / "mine")
    label(nodes, EDGES[::2], budget="100%", **chosen)
    ours, engine.requests = engine.requests, []
    label(nodes, EDGES[::2], budget="100%", templates=tmp_path / "mine", cache=tmp_path / "other", **chosen)
    assert engine.requests == ours != []
