"""Run folders as earlier releases wrote them, on `topic_tables()` with a scripted model. They are never regenerated."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gclr
from gclr.codebook import read_codebook
from gclr.llm.transcript import read_transcript
from gclr.settings.method import METHOD
from tests.helpers import TOPICS, topic_tables

STORED = sorted(Path(__file__).with_name("stored_runs").glob("*/*"))
NODES, EDGES = topic_tables()
SETTINGS = {
    "cluster": {"k": 3, "budget": 3},
    "learn": {"steps": 1, "batch_size": 2, "labels_per_class": 2, "context": "node", "budget": 2},
    "label": {"codebook": list(TOPICS), "hide_labels": True, "budget": 3},
}


@pytest.fixture(params=STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def stored(request):
    return request.param


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "run")


def test_it_is_read(run):
    table = pd.read_parquet(run / "assignments.parquet")
    assert table.label.nunique() == 3
    assert set(table.label) == set(read_codebook(run / "codebook.yaml").names)
    assert gclr.explain(run, "021").label == table.label[21]
    assert list(read_transcript(run / "prompts.jsonl"))


def test_its_command_returns_it_only_if_the_method_is_the_same(stored, run, engine):
    def repeat(**chosen):
        return getattr(gclr, stored.name)(
            NODES, EDGES, model="scripted", encoder="tfidf", out=run, **SETTINGS[stored.name] | chosen
        )

    table = gclr.rename(run, 0, "Mine").assignments
    if json.loads((run / "summary.json").read_text()).get("method_version") == METHOD.version:
        pd.testing.assert_frame_equal(repeat().assignments, table)
        assert not engine.requests
        return
    with pytest.raises(gclr.GclrError, match=r"earlier gclr.*corrections, choose another --out"):
        repeat()
    pd.testing.assert_frame_equal(pd.read_parquet(run / "assignments.parquet"), table)
    engine.write = lambda request: dict.fromkeys(request.schema["properties"], "Notes of some kind")
    assert repeat(overwrite=True).summary["method_version"] == METHOD.version
    assert "llm_first_run" in repeat().summary


def test_a_persons_answers_are_taken_and_outlast_further_corrections(stored, run, tmp_path):
    labels = pd.read_parquet(run / "assignments.parquet").label
    pd.DataFrame({"id": ["021"], "label": [labels[0]]}).to_csv(tmp_path / "sheet.csv", index=False)
    gclr.correct(run, tmp_path / "sheet.csv")
    if stored.parent.name != "0.1":
        gclr.split(run, labels[40])
        new = pd.DataFrame({"id": ["copy", "new"], "text": [NODES.text[21], "baking with flour and yeast"]})
        assert gclr.assign(run, new).label.tolist() == [labels[0], labels[20]]
    assert (gclr.explain(run, "021").label, gclr.explain(run, "021").source) == (labels[0], "person")


def test_it_is_corrected_and_assigns(stored, run):
    labels = pd.read_parquet(run / "assignments.parquet").label
    assert (
        gclr.merge(run, [labels[0], labels[20]], name="Both").assignments.label.tolist()
        == ["Both"] * 40 + labels[40:].tolist()
    )
    assert gclr.assign(run, NODES, EDGES).label[0] == "Both"
    new = pd.DataFrame({"id": ["new"], "text": ["a comet in orbit"]})
    if stored.parent.name == "0.1":
        with pytest.raises(gclr.GclrError, match="kept no features"):
            gclr.assign(run, new)
    else:
        assert gclr.assign(run, new).label[0] == labels[40]


def test_it_is_audited_taught_updated_and_exported(stored, run):
    labels = pd.read_parquet(run / "assignments.parquet").set_index("id").label
    audit = gclr.review(run, audit=True, count=10)
    assert gclr.correct(run, audit.assign(label=labels[audit.id].array)).summary["accuracy"]["estimate"] == 1
    taught = gclr.correct(run, labels[[*gclr.review(run, count=6).id, "007"]])
    assert gclr.export(run, NODES).gclr_label.tolist() == labels.tolist()
    if stored.parent.name != "0.1":
        new = pd.DataFrame({"id": ["new", "linked"], "text": ["a comet in orbit", ""]})
        updated = gclr.update(run, new, pd.DataFrame({"src": "linked", "dst": ["025", "026"]}), model="none")
        assert updated.assignments.label.tolist() == [*labels, labels["040"], labels["020"]]
        assert updated.assignments.source[:60].equals(taught.assignments.source)
        assert {each.node_id for each in gclr.explain(updated, "linked").neighbours} == {"025", "026"}
        assert gclr.assign(updated, ["flour and yeast"]).label[0] == labels["020"]
