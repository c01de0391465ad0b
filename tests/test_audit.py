"""Audits: the sheet, the estimates, and what later changes do to them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import gclr
from benchmarks.generated import planted_graph
from gclr.evidence.audit import Audit, stood_for, stratified_draw
from tests.helpers import described

NODES = planted_graph(1500, 4, words=40, fuzziness=0.15).tables()[0]
TRUTH = NODES.set_index("id").label


@pytest.fixture
def run(tmp_path):
    return gclr.label(NODES[["id", "text"]], codebook=described(4), model="none", encoder="tfidf", out=tmp_path / "run")


def filled(sheet):
    return sheet.assign(label=TRUTH[sheet.id].to_numpy())


def assert_covered(result, truth=NODES.label):
    accuracy = result.summary["accuracy"]
    assert accuracy["low"] <= (result.assignments.label == truth).mean() <= accuracy["high"]
    return accuracy


@pytest.mark.parametrize(("errors", "is_narrower"), [("calibrated", True), ("few", False), ("where it is sure", False)])
def test_intervals_cover_and_beat_a_plain_sample(errors, is_narrower):
    random, count = np.random.default_rng(0), 5000
    confidence = random.beta(2, 0.4, count)
    chances = {"calibrated": 1 - confidence, "few": (1 - confidence) / 10, "where it is sure": confidence / 8}[errors]
    guess, is_wrong = random.integers(3, size=count), random.random(count) < chances
    guessed, said = np.eye(3, dtype=bool)[guess], np.eye(3, dtype=bool)[np.where(is_wrong, (guess + 1) % 2, guess)]
    covers, widths = [], []
    for seed in range(400):
        rows, strata, sizes = stratified_draw(confidence, 200, seed)
        now = guessed.copy()
        now[rows] = said[rows]
        design = (stood_for(strata, sizes) - 1, strata, np.zeros(200))
        audit = Audit(said[rows], guessed[rows], confidence[rows], *design, now.sum(0), count, count)
        estimates = (audit.accuracy(), audit.class_share(0), audit.precision(2))
        true = ((now == said).all(1).mean(), said[:, 0].mean(), said[now[:, 2], 2].mean())
        covers.append([each.low <= value <= each.high for each, value in zip(estimates, true, strict=True)])
        widths.append(sum(estimates[0].margins))
    assert (np.mean(covers, 0) >= 0.93).all()
    plain = binomtest(round(200 * is_wrong.mean()), 200).proportion_ci(method="wilson")
    assert np.mean(widths) < (0.9 if is_narrower else 1.3) * (plain.high - plain.low)


def test_the_sheet_is_random_and_shows_no_guess(run):
    sheet = gclr.review(run, audit=True, count=100)
    assert list(sheet) == ["id", "label", "text", "key"]
    assert sheet.id.nunique() == 100
    assert sheet.equals(gclr.review(run, audit=True, count=100))
    assert len(set(sheet.id) & set(gclr.review(run, audit=True, count=100, seed=1).id)) < 25
    assert abs(run.assignments.set_index("id").confidence[sheet.id].corr(pd.Series(range(100), sheet.id))) < 0.3


def test_audited_rows_are_corrected_and_teach_nothing(run, tmp_path):
    gclr.review(run, audit=True, count=300, out=tmp_path / "audit.xlsx")
    sheet = filled(pd.read_excel(tmp_path / "audit.xlsx", dtype=str))
    sheet.sort_values("text").to_csv(tmp_path / "back.csv", index=False)
    model = (run.folder / "model.safetensors").read_bytes()
    result = gclr.correct(run, tmp_path / "back.csv")
    accuracy, table, is_audited = assert_covered(result), result.assignments, NODES.id.isin(sheet.id)
    assert table[~is_audited].equals(run.assignments[~is_audited])
    assert (table.label == NODES.label)[is_audited].all()
    assert (run.folder / "model.safetensors").read_bytes() == model
    for name, own in accuracy["classes"].items():
        assert own["share"]["low"] <= (NODES.label == name).mean() <= own["share"]["high"]
    safe = table[table.confidence >= accuracy["safe"]["confidence"]]
    assert len(safe) / len(table) == pytest.approx(accuracy["safe"]["accepted"])
    assert (safe.label == NODES.label[safe.index]).mean() > 0.93
    assert gclr.correct(run, tmp_path / "back.csv").summary["accuracy"] == accuracy


def test_half_a_sheet_counts_and_a_second_audit_narrows_the_interval(run):
    sheet = gclr.review(run, audit=True, count=200)
    with pytest.warns(gclr.GclrWarning, match="100 rows of the audit are blank"):
        first = assert_covered(gclr.correct(run, pd.concat([filled(sheet[:100]), sheet[100:]])))
    second = assert_covered(gclr.correct(run, filled(gclr.review(run, audit=True, count=200, seed=1))))
    assert (first["checked"], second["checked"]) == (100, 300)
    assert second["high"] - second["low"] < 0.7 * (first["high"] - first["low"])


def test_later_changes_update_the_estimate_or_void_it(run):
    first = gclr.correct(run, filled(gclr.review(run, audit=True, count=300))).summary["accuracy"]
    taught = assert_covered(gclr.correct(run, filled(gclr.review(run, count=200))))
    assert taught["estimate"] > first["estimate"]
    merged = assert_covered(gclr.merge(run, ["class 0", "class 1"]), NODES.label.replace("class 1", "class 0"))
    assert merged["estimate"] > taught["estimate"]
    assert gclr.rename(run, "class 2", "Two").summary["accuracy"]["classes"]["Two"] == merged["classes"]["class 2"]
    assert gclr.update(run, ["class0w0 class0w1 class0w2"]).summary["accuracy"] is None
    assert gclr.split(run, "class 0").summary["accuracy"] is None


def test_what_audited_rows_say_changes_no_other_label(run, tmp_path):
    audit = gclr.review(run, audit=True, count=100)
    copy = gclr.label(NODES[["id", "text"]], codebook=described(4), model="none", encoder="tfidf")
    lessons = TRUTH.drop(audit.id)[:60]
    gclr.correct(run, filled(audit))
    gclr.correct(copy, audit.assign(label="class 3"))
    one, other = (gclr.correct(each, lessons).assignments[~NODES.id.isin(audit.id)] for each in (run, copy))
    assert one.equals(other)
