"""Corrections that teach, what fits nowhere, and several labels."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer

import gclr
from benchmarks.generated import planted_graph
from gclr.llm.requests import Choose
from tests.helpers import TOPICS, described, topic_tables
from tests.scripted_reader import last_line

NODES = planted_graph(1200, 5, words=25).tables()[0]
TRUTH = NODES.set_index("id").label
OFFLINE = {"encoder": "tfidf", "model": "none"}
COMMANDS = {
    "cluster": lambda nodes: gclr.cluster(nodes, k=3, **OFFLINE),
    "learn": lambda nodes: gclr.learn(nodes.assign(label=nodes.label[:180:6]), **OFFLINE),
    "label": lambda nodes: gclr.label(nodes, codebook=list(TOPICS), hide_labels=True, **OFFLINE),
}


def from_names(nodes=NODES[["id", "text"]], **chosen):
    return gclr.label(nodes, **{"codebook": described(5)} | OFFLINE | chosen)


def with_strays(count=30):
    """Embeddings of three topics that have something in common, as real texts do, and of texts on anything."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(3, 48)) + random.normal(size=48)
    vectors = np.vstack([centres.repeat(100, 0) + 0.6 * random.normal(size=(300, 48)), random.normal(size=(count, 48))])
    nodes = topic_tables(100)[0]
    strays = pd.DataFrame({"id": [f"s{at}" for at in range(count)], "text": "whatever else", "label": "Other"})
    return pd.concat([nodes, strays], ignore_index=True).assign(embedding=list(vectors))


def test_corrections_lift_the_other_rows_and_new_documents_unless_only_these():
    vague = ["class 0", *described(5)[1:]]
    run, later = from_names(NODES[["id", "text"]][:1000], codebook=vague), NODES[1000:]
    sheet, before = gclr.review(run, count=80), (gclr.assign(run, later).label == later.label.array).mean()
    result, is_other = gclr.correct(run, TRUTH[sheet.id]), ~run.assignments.id.isin(sheet.id)
    old, new = run.assignments[is_other], result.assignments[is_other]
    assert (new.label == TRUTH[new.id].array).mean() > (old.label == TRUTH[old.id].array).mean() + 0.04
    assert f"changed {(old.label != new.label).sum()} other labels" in result.summary["corrections"][-1]
    assert (gclr.assign(run, later).label == later.label.array).mean() > before + 0.04
    moved = new[old.label != new.label].iloc[0]
    assert next(iter(gclr.explain(run, moved.id).candidates)) == moved.label == moved.predicted_label
    more = gclr.correct(run, TRUTH[new.id[:50]], only_these=True).assignments
    assert more.drop(new.index[:50]).equals(result.assignments.drop(new.index[:50]))


def test_a_correction_that_only_confirms_changes_next_to_nothing_and_no_answer():
    run = from_names(answers=NODES[["id", "label"]], budget=150)
    table = run.assignments
    result = gclr.correct(run, table.nlargest(1, "confidence")[["id", "label"]]).assignments
    assert (result.label != table.label).mean() < 0.01
    assert result.dropna(subset="llm_label").eval("label == llm_label").all()


@pytest.mark.parametrize("command", COMMANDS)
def test_none_and_a_new_class_are_taken_and_draw_their_like(command):
    random, nodes = np.random.default_rng(0), topic_tables(60)[0]
    words = {
        "Chess": "rook pawn bishop gambit castling opening",
        "none": "invoice refund parcel courier delivery stamp",
    }
    strays = [(name, " ".join(random.choice(own.split(), 5))) for name, own in words.items() for _ in range(20)]
    nodes = pd.concat([nodes, pd.DataFrame(strays, columns=["label", "text"]).assign(id=range(500, 540))]).astype(str)
    run, sheet = COMMANDS[command](nodes.reset_index(drop=True)), nodes[180:].groupby("label").head(8)
    with pytest.raises(gclr.GclrError, match=r"'Chess'.*--new-classes"):
        gclr.correct(run, sheet)
    result = gclr.correct(run, sheet, new_classes=True)
    assert result.assignments.label[180:].tolist() == ["Chess"] * 20 + ["None of these"] * 20
    assert (result.assignments.label[:180] == run.assignments.label[:180]).mean() > 0.98
    assert result.codebook.classes[-1].other
    new = gclr.assign(result, ["a gambit with rook and pawn", "oven dough baking"])
    assert new.label.tolist() == ["Chess", run.assignments.label[60]]


def test_review_lists_given_labels_that_look_wrong():
    nodes = topic_tables(60)[0]
    given = nodes.label.where(nodes.index % 2 == 0).mask(nodes.index.isin([4, 70]), "astronomy")
    sheet = gclr.review(gclr.label(nodes.assign(label=given), codebook=list(TOPICS), **OFFLINE), count=12)
    suspects = sheet[sheet.why.str.contains("looks wrong")].sort_values("id")
    assert len(sheet) == 12
    assert suspects[["id", "runner_up"]].to_numpy().tolist() == [["004", "football"], ["070", "baking"]]


def test_a_workbook_has_a_drop_down_and_no_formula_and_comes_back(tmp_path):
    nodes = topic_tables()[0]
    nodes = nodes.assign(id="=" + nodes.id, text="{=1} " + nodes.text + "\x0b}")
    run = gclr.label(nodes, codebook=["=football", "baking", "astronomy"], hide_labels=True, **OFFLINE)
    gclr.review(run, count=5, out=tmp_path / "sheet.xlsx")
    book = openpyxl.load_workbook(tmp_path / "sheet.xlsx")
    assert {cell.data_type for sheet in book for row in sheet for cell in row} <= {"s", "n"}
    (choice,) = book.active.data_validations.dataValidation
    assert (str(choice.sqref), choice.formula1.rpartition("!")[2]) == ("B2:B6", "$A$1:$A$4")
    assert [cell.value for cell in book.worksheets[1]["A"]] == ["=football", "baking", "astronomy", "none"]
    book.active["B2"], book.active["A2"].data_type = "Baking", "s"
    book.save(tmp_path / "sheet.xlsx")
    table = gclr.correct(run, tmp_path / "sheet.xlsx").assignments.set_index("id")
    assert table.loc[book.active["A2"].value, ["label", "source"]].tolist() == ["baking", "person"]


@pytest.mark.parametrize("command", ["cluster", "label", "learn"])
def test_novelty_finds_strays_and_lowers_their_confidence(command):
    nodes = with_strays()
    options = {"cluster": {"k": 3}, "label": {"codebook": list(TOPICS), "hide_labels": True}, "learn": {}}[command]
    run = getattr(gclr, command)(nodes[:300:2], model="none", **options)
    assert run.assignments.novelty.between(0, 0.7).all()
    new = gclr.assign(run, nodes[1::2])
    is_stray = new.id.str.startswith("s")
    assert roc_auc_score(is_stray, new.novelty) > 0.99
    assert new.confidence[is_stray].max() < 0.45 < 0.7 < new.confidence[~is_stray].median()


@pytest.mark.parametrize("chosen", [{"other": "Strays"}, {"codebook": [*TOPICS, "Other"]}])
def test_unlike_documents_go_to_the_catch_all(chosen):
    nodes, name = with_strays(), chosen.get("other", "Other")
    run = gclr.label(nodes[:320], **{"codebook": list(TOPICS), "hide_labels": True, "model": "none"} | chosen)
    assert (run.assignments.label == nodes.label[:320].replace("Other", name)).mean() > 0.98
    assert set(run.assignments.label[300:]) == set(gclr.assign(run, nodes[320:]).label) == {name}


def test_the_model_is_always_offered_the_catch_all(engine):
    gclr.label(
        NODES.text, codebook=described(5), other="Elsewhere", shortlist=3, model="scripted", encoder="tfidf", budget=20
    )
    assert all("elsewhere" in each.options for each in engine.requests if isinstance(each, Choose))


def mixed_topics(count=600):
    random = np.random.default_rng(0)
    sets = [list(random.choice(list(TOPICS), random.choice([1, 1, 2]), replace=False)) for _ in range(count)]
    texts = [" ".join(f"{name} {' '.join(random.choice(TOPICS[name].split(), 4))}" for name in own) for own in sets]
    return pd.DataFrame({"id": map(str, range(count)), "text": texts, "label": map("|".join, sets)})


def micro_f1(result, nodes):
    binary = MultiLabelBinarizer(classes=result.codebook.names).fit([])
    return f1_score(
        binary.transform(nodes.label.str.split("|")), binary.transform(result.assignments.labels), average="micro"
    )


@pytest.mark.parametrize("source", ["table", "model", "given", "target"])
def test_several_labels_from_any_source(engine, source):
    nodes = mixed_topics()
    engine.write = lambda request: {
        "topics": [name.upper() for name in TOPICS if name in last_line(request, "Document: ")]
    }
    chosen = {
        "table": {"answers": nodes[["id", "label"]], "budget": 100, "hide_labels": True},
        "target": {"answers": nodes[["id", "label"]], "target": 0.95, "hide_labels": True},
        "model": {"model": "scripted", "budget": 100, "hide_labels": True},
        "given": {"model": "none"},
    }[source]
    known = nodes.assign(label=nodes.label[:100]) if source == "given" else nodes
    result = gclr.label(known, codebook=list(TOPICS), multi_label=True, encoder="tfidf", **chosen)
    table = result.assignments
    assert micro_f1(result, nodes) > 0.97
    assert source == "given" or result.summary["metrics"]["micro_f1"] == pytest.approx(micro_f1(result, nodes))
    assert table.labels.str[0].tolist() == table.label.tolist()
    assert {
        each["name"]: each["size"] for each in result.summary["classes"]
    } == table.labels.explode().value_counts().to_dict()
    new = gclr.assign(result, ["baking dough oven yeast astronomy comet orbit star"])
    assert sorted(new.labels[0]) == ["astronomy", "baking"]


def test_several_labels_last_through_review_audit_edits_and_updates(tmp_path):
    nodes = mixed_topics()
    truth = nodes.set_index("id").label
    run = gclr.label(nodes[["id", "text"]][:500], codebook=list(TOPICS), multi_label=True, **OFFLINE)
    audit = gclr.review(run, audit=True, count=100)
    first = gclr.correct(run, audit.assign(label=truth[audit.id].array)).summary["accuracy"]
    taught = gclr.correct(run, truth[gclr.review(run, count=80).id])
    assert first["high"] < 0.85 < taught.summary["accuracy"]["estimate"]
    assert micro_f1(taught, nodes[:500]) > 0.95
    assert gclr.review(run, count=200).guess.str.contains("|", regex=False).any()
    assert micro_f1(gclr.update(run, nodes[["id", "text"]]), nodes) > 0.95
    gclr.export(run, nodes[:500], out=tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv").gclr_labels.tolist() == list(map("|".join, taught.assignments.labels))
    merged = gclr.merge(run, ["baking", "football"], name="Hobbies").assignments
    assert set(map(frozenset, merged.labels)) == set(
        map(frozenset, (["Hobbies"], ["astronomy"], ["Hobbies", "astronomy"]))
    )
    parted = gclr.split(run, "Hobbies")
    assert set(parted.assignments.labels.explode()) == set(parted.codebook.names)


def test_several_labels_without_the_option_are_refused_with_advice():
    with pytest.raises(gclr.GclrError, match="--multi-label"):
        gclr.label(mixed_topics(), codebook=list(TOPICS), **OFFLINE)
