"""Renaming, merging, splitting, a person's answers, and new documents, on finished runs of each command."""

import csv

import numpy as np
import pandas as pd
import pytest

import gclr
from benchmarks.generated import planted_graph
from gclr.codebook import read_codebook
from tests.helpers import TOPICS, interrupted_after, topic_tables

NODES, EDGES = topic_tables()
OFFLINE = {"encoder": "tfidf", "model": "none"}
COMMANDS = {
    "cluster": lambda out: gclr.cluster(NODES, EDGES, k=3, out=out, **OFFLINE),
    "learn": lambda out: gclr.learn(NODES.assign(label=NODES.label[::4]), EDGES, out=out, **OFFLINE),
    "label": lambda out: gclr.label(NODES, EDGES, codebook=list(TOPICS), hide_labels=True, out=out, **OFFLINE),
}


@pytest.fixture(params=COMMANDS)
def run(request, tmp_path):
    return COMMANDS[request.param](tmp_path / "run")


def stored(result):
    """The result's table, once the folder is seen to agree with it."""
    table = pd.read_parquet(result.folder / "assignments.parquet")
    pd.testing.assert_frame_equal(table, result.assignments)
    assert read_codebook(result.folder / "codebook.yaml") == result.codebook
    assert {each["name"]: each["size"] for each in result.summary["classes"]} == table.label.value_counts().to_dict()
    for node in (0, 21, 59):
        assert gclr.explain(result.folder, table.id[node]).label == table.label[node]
    return table


def test_a_rename_changes_nothing_else(run):
    before, old = run.assignments, run.assignments.label[0]
    result = gclr.rename(run.folder, old.upper(), "<b>The game", description="Kicking.")
    assert stored(result).equals(
        before.replace({column: {old: "<b>The game"} for column in ("label", "predicted_label")})
    )
    assert "&lt;b&gt;The game" in (run.folder / "report.html").read_text()
    assert gclr.explain(run.folder, "000").description == "Kicking."
    assert COMMANDS[run.summary["command"]](run.folder).codebook == result.codebook
    (run.folder / "report.html").unlink()
    with pytest.raises(gclr.GclrError, match="has your corrections"):
        COMMANDS[run.summary["command"]](run.folder)


def test_a_merge_and_a_split_leave_the_other_class_as_it_was(run):
    before = run.assignments
    merged = stored(gclr.merge(run.folder, [before.label[0], before.label[20]], name="Both"))
    assert merged.label.tolist() == ["Both"] * 40 + before.label[40:].tolist()
    assert (merged.confidence >= before.confidence).all()
    result = gclr.split(run.folder, "Both")
    parted = stored(result)
    for table in (merged, parted):
        pd.testing.assert_frame_equal(table[40:], before[40:])
    assert [set(parted.label[at : at + 20]) for at in (0, 20)] == [{parted.label[0]}, {parted.label[20]}]
    assert "football" in parted.label[0].lower()
    assert "baking" in parted.label[20].lower()
    if "cluster" in before:
        assert set(parted.cluster[:40]) == {before.cluster[0], 3}
    new = gclr.assign(run.folder, pd.DataFrame({"id": ["new"], "text": ["baking dough with yeast"]}))
    assert new.label.tolist() == [parted.label[20]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda run: gclr.rename(run, "footbal", "x"), "no class 'footbal'. The closest is 'football'"),
        (lambda run: gclr.rename(run, "football", "Baking"), "already.*gclr merge"),
        (lambda run: gclr.rename(run, "football", " "), "needs a name"),
        (lambda run: gclr.merge(run, ["football", "Football"]), "two or more"),
        (lambda run: gclr.split(run, "football", into=21), "cannot be split into 21"),
        (lambda run: gclr.rename(run / "nowhere", "a", "b"), "no finished gclr run"),
    ],
)
def test_a_bad_correction_changes_nothing(tmp_path, change, cause):
    folder = COMMANDS["label"](tmp_path / "run").folder
    before = {file: file.read_bytes() for file in folder.glob("*.*") if file.is_file()}
    with pytest.raises(gclr.GclrError, match=cause):
        change(folder)
    assert {file: file.read_bytes() for file in before} == before


def test_a_review_survives_a_spreadsheet_and_its_answers_stand(tmp_path):
    odd = pd.DataFrame({"id": ["=1+1", "0042", "12345678901234567890"], "text": "@SUM(A1) football baking astronomy"})
    run = gclr.label(
        pd.concat([NODES[["id", "text"]], odd]),
        EDGES,
        codebook=["-football", "baking", "astronomy"],
        out=tmp_path / "run",
        **OFFLINE,
    )
    sheet = gclr.review(run.folder, count=60, out=tmp_path / "review.csv")
    assert sheet.confidence[:3].tolist() == run.assignments.confidence.nsmallest(3).round(2).tolist()
    assert set(sheet.id[:3]) == set(odd.id)
    header, *rows = csv.reader((tmp_path / "review.csv").read_text("utf-8-sig").splitlines())
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)
    with pytest.raises(gclr.GclrError, match="is there already"):
        gclr.review(run.folder, out=tmp_path / "review.csv")

    def send_back(*labels):
        answered = pd.DataFrame(rows[:5], columns=header).assign(label=labels)
        answered.id = answered.id.replace({"0042": "42", "12345678901234567890": "1,23457E+19"})
        answered.to_csv(tmp_path / "back.csv", sep=";", index=False)
        return gclr.correct(run.folder, tmp_path / "back.csv", only_these=True)

    with pytest.raises(gclr.GclrError, match="'bakin', but the run's classes are"):
        send_back("bakin", "", "", "", "")
    table = stored(send_back("Baking", "'-football", "astronomy", "", " ")).set_index("id")
    answered = table.loc[sheet.id[:3], ["label", "confidence", "source"]].to_numpy().tolist()
    assert answered == [[name, 1, "person"] for name in ("baking", "-football", "astronomy")]
    assert table[:60].equals(run.assignments.set_index("id")[:60])
    assert not set(gclr.review(run.folder).id) & set(odd.id)
    assert gclr.assign(run.folder, odd).source.eq("person").all()
    assert "A person" in str(gclr.explain(run.folder, "0042"))


def test_the_original_graph_gets_its_stored_assignments(run):
    again = gclr.assign(run.folder, NODES[::-1], EDGES)
    pd.testing.assert_frame_equal(again, run.assignments[again.columns][::-1].reset_index(drop=True))


def test_new_documents_go_by_their_text_or_their_links(run, tmp_path):
    texts = {"a": "comet orbit nebula", "b": "", "c": "", "000": "flour and sourdough for baking", "001": NODES.text[1]}
    edges = pd.DataFrame({"src": ["b", "b", "c"], "dst": ["030", "031", "a"]})
    table = gclr.assign(
        run.folder, pd.DataFrame({"id": texts.keys(), "text": texts.values()}), edges, out=tmp_path / "new.csv"
    )
    assert table.label.tolist() == run.assignments.label[[40, 20, 40, 20, 1]].tolist()
    assert pd.read_csv(tmp_path / "new.csv", dtype=str).id.tolist() == list(texts)


def test_a_fifth_of_a_graph_assigned_later_is_about_as_right_as_the_rest(tmp_path):
    nodes, edges = planted_graph(nodes=2000, classes=5, fuzziness=0.45).tables()
    codebook = [{"name": f"class {at}", "description": f"class{at}w0 class{at}w1"} for at in range(5)]
    fitted = gclr.label(nodes[:1600], edges, codebook=codebook, hide_labels=True, out=tmp_path / "run", **OFFLINE)
    linked, alone = (
        (gclr.assign(fitted.folder, nodes[1600:], each).label == nodes.label[1600:].array).mean()
        for each in (edges, None)
    )
    assert linked > fitted.summary["metrics"]["accuracy"] - 0.03
    assert linked > alone + 0.1 > 0.6


def test_a_run_on_embeddings_needs_them_for_new_documents(tmp_path):
    vectors = np.eye(3).repeat(20, 0) + 0.1 * np.random.default_rng(0).standard_normal((60, 3))
    run = gclr.cluster(NODES.assign(embedding=list(vectors)), k=3, model="none", out=tmp_path / "run")
    new = pd.DataFrame({"id": ["new"], "text": [""]})
    assert gclr.assign(run.folder, new.assign(embedding=[[0, 2.0, 0]])).cluster[0] == run.assignments.cluster[20]
    with pytest.raises(gclr.GclrError, match="embedding column; give one of 3 numbers"):
        gclr.assign(run.folder, new)


@pytest.mark.parametrize("renames_allowed", range(6))
@pytest.mark.parametrize("then", ["explain", "repeat"])
def test_a_correction_that_is_cut_short_loses_no_earlier_one(tmp_path, renames_allowed, then):
    folder = COMMANDS["label"](tmp_path / "run").folder
    gclr.rename(folder, "football", "Soccer")
    with interrupted_after(renames_allowed):
        gclr.rename(folder, "baking", "Bread")
    if then == "explain":
        assert gclr.explain(folder, "000").label == "Soccer"
    second = "Bread" if renames_allowed else "baking"
    assert set(stored(COMMANDS["label"](folder)).label) == {"Soccer", second, "astronomy"}


def test_after_a_split_each_part_is_its_own_nodes_likeliest_class(run):
    table = gclr.split(run.folder, run.assignments.label[0]).assignments
    for node in table[:20].drop_duplicates("label").itertuples():
        assert next(iter(gclr.explain(run.folder, node.id).candidates)) == node.label
