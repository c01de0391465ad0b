"""A person's work outlasts whatever else is done to a run's folder."""

import pandas as pd
import pytest

import gclr
from gclr.cli import app
from gclr.codebook import read_codebook
from tests.helpers import TOPICS, topic_tables

NODES, EDGES = topic_tables()
pytestmark = pytest.mark.usefixtures("nothing_local")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def label(out):
    options = {"codebook": list(TOPICS), "hide_labels": True, "encoder": "tfidf", "model": "none", "out": out}
    return lambda nodes=NODES, **chosen: gclr.label(nodes, EDGES, **options | chosen)


def test_files_that_differ_after_a_dot_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("survey.2025.csv", "survey.2026.csv.gz"):
        NODES.to_csv(name, index=False)
        app(["cluster", name, "-k", "3", "--model", "none", "--encoder", "tfidf"], standalone_mode=False)
    assert sorted(each.name for each in (tmp_path / "runs").iterdir()) == ["survey.2025", "survey.2026"]


@pytest.mark.parametrize("seed", [0, 1])
def test_overwriting_keeps_a_corrected_run_aside(label, out, seed):
    gclr.correct(gclr.rename(label(), "baking", "Bread"), pd.Series({"003": "astronomy"}))
    with pytest.warns(gclr.GclrWarning, match="is kept in .*corrected-"):
        assert label(overwrite=True, seed=seed).assignments.label[3] == "football"
    label(overwrite=True, seed=2)
    (kept,) = out.glob("corrected-*")
    assert gclr.rename(kept, "Bread", "Loaves").assignments.label[[3, 20]].tolist() == ["astronomy", "Loaves"]
    assert gclr.correct(out, kept / "corrections.csv").assignments.label[3] == "astronomy"


@pytest.mark.parametrize("dropped", [[], ["key"], ["text"]])
def test_a_sheet_of_other_texts_is_refused(label, tmp_path, dropped):
    sheet = gclr.review(label(), count=5).assign(label="baking").drop(columns=dropped)
    other = label(NODES.assign(text=NODES.text.sample(frac=1, random_state=0).array), out=tmp_path / "other")
    with pytest.raises(gclr.GclrError, match="made from other texts"):
        gclr.correct(other, sheet)
    assert (gclr.correct(label(), sheet).assignments.source == "person").sum() == 5


@pytest.mark.parametrize("named", ["Soccer", "football"])
def test_a_hand_edit_of_the_codebook_is_taken_over(label, out, named):
    label()
    edited = "# mine\nclasses: [{name: Soccer, description: Kicking.}, {name: baking}, {name: Sky, description: Up.}]"
    (out / "codebook.yaml").write_text(edited)
    merged = gclr.merge(out, [named, "baking"])
    assert merged.assignments.label.tolist() == ["Soccer"] * 40 + ["Sky"] * 20
    assert read_codebook(out / "codebook.yaml") == merged.codebook
    assert [each.description for each in merged.codebook.classes] == ["Kicking.", "Up."]
    assert next(out.glob("codebook.edited-*.yaml")).read_text() == edited


def test_an_edit_that_fits_no_labels_changes_nothing(label, out):
    label()
    (out / "codebook.yaml").write_text("classes: [baking, astronomy]")
    before = {file: file.read_bytes() for file in out.iterdir() if file.is_file()}
    with pytest.raises(gclr.GclrError, match="added, removed or moved"):
        gclr.merge(out, ["baking", "astronomy"])
    assert {file: file.read_bytes() for file in out.iterdir() if file.is_file()} == before
    assert gclr.correct(out, pd.Series({"003": "baking"})).assignments.label[3] == "baking"
    assert (out / "codebook.yaml").read_bytes() == before[out / "codebook.yaml"]


@pytest.mark.parametrize("share", [0, 0.55])
@pytest.mark.parametrize(
    "name", ["assignments.parquet", "summary.json", "report.html", "model.safetensors", "codebook.yaml"]
)
def test_a_file_that_was_cut_short_is_repaired(label, out, name, share):
    first, whole = label(), (out / name).read_bytes()
    (out / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.warns(gclr.GclrWarning, match=f"{name} was cut short"):
        pd.testing.assert_frame_equal(label().assignments, first.assignments)
    assert len((out / name).read_bytes()) > 0.9 * len(whole)
    assert "llm_first_run" in label().summary


@pytest.mark.parametrize("name", ["summary.json", "trace.parquet"])
def test_a_repair_does_not_undo_corrections(label, out, name):
    gclr.correct(label(), pd.Series({"003": "astronomy"}))
    (out / name).write_bytes((out / name).read_bytes()[:100])
    with pytest.raises(gclr.GclrError, match="has your corrections"):
        label()
    label(overwrite=True)
    assert next(out.glob("corrected-*/corrections.csv")).read_text("utf-8-sig").split() == ["id,label", "003,astronomy"]
