"""Run folders as earlier releases wrote them, on `topic_tables()` with a scripted model. They are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gclr
from gclr.codebook import read_codebook
from gclr.llm.transcript import read_transcript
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


def test_it_is_read_and_its_command_finds_it_complete(stored, run, engine):
    table = pd.read_parquet(run / "assignments.parquet")
    assert table.label.nunique() == 3
    assert set(table.label) == set(read_codebook(run / "codebook.yaml").names)
    assert gclr.explain(run, "021").label == table.label[21]
    assert list(read_transcript(run / "prompts.jsonl"))
    again = getattr(gclr, stored.name)(
        NODES, EDGES, model="scripted", encoder="tfidf", out=run, **SETTINGS[stored.name]
    )
    pd.testing.assert_frame_equal(again.assignments, table)
    assert "llm_first_run" in again.summary
    assert not engine.requests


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
