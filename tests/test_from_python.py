"""What a notebook has at hand: lists, Series, data frames and earlier results."""

import pickle

import pandas as pd
import pytest

import gclr
from tests.helpers import TOPICS, topic_tables

NODES, EDGES = topic_tables()
PLAIN = {"encoder": "tfidf", "model": "none"}
pytestmark = pytest.mark.usefixtures("nothing_local")


@pytest.mark.parametrize(
    ("texts", "ids"),
    [
        (NODES.text.tolist(), range(60)),
        (NODES.text.to_numpy(), range(60)),
        (NODES.text.set_axis(range(100, 40, -1)), range(100, 40, -1)),
        (NODES.text.set_axis([7] * 60), range(60)),
        (NODES[["text"]].set_axis(NODES.id.rename("key")), NODES.id),
        (NODES.assign(id=range(5, 65)), range(5, 65)),
    ],
)
def test_a_result_joins_back(texts, ids):
    mine = pd.DataFrame({"id": ids, "truth": NODES.label})
    joined = mine.merge(gclr.label(texts, codebook=list(TOPICS), hide_labels=True, **PLAIN).assignments, on="id")
    assert joined.label.tolist() == joined.truth.tolist() == NODES.label.tolist()


def test_frames_for_a_codebook_and_for_answers(tmp_path):
    codes = {"football": 1, "baking": 2, "astronomy": 3}
    codebook = pd.DataFrame({"name": [1, 2, 3], "description": ["first", None, "third"]})
    answers = pd.DataFrame({"id": range(60), "label": NODES.label.map(codes).where(NODES.index % 3 == 0)})
    for given in (answers, answers.label):
        result = gclr.label(NODES.text, codebook=codebook, answers=given, encoder="tfidf", out=tmp_path / "run")
        assert result.assignments.label.tolist() == NODES.label.map(codes).astype(str).tolist()
    assert "llm_first_run" in result.summary
    with pytest.raises(gclr.GclrError, match="other input"):
        gclr.label(NODES.text, codebook=codebook, answers=answers[3:], encoder="tfidf", out=tmp_path / "run")
    assert gclr.label(NODES.text, codebook=result, answers=answers, encoder="tfidf").codebook == result.codebook
    with pytest.raises(gclr.GclrError, match="Cannot read the answers table"):
        gclr.cluster(NODES, answers=5, encoder="tfidf")


@pytest.mark.parametrize("out", [None, "run"])
def test_a_result_stands_for_its_run(tmp_path, out):
    result = gclr.cluster(NODES.text, k=3, out=out and tmp_path / out, **PLAIN)
    names = result.assignments.label
    assert gclr.explain(result, 21).label == names[21]
    assert gclr.assign(result, ["a comet in orbit", "flour and yeast"]).label.tolist() == [names[40], names[20]]
    sheet = gclr.review(result, count=3).assign(label=names[0])
    corrected = gclr.correct(gclr.rename(result, names[40], "Sky"), sheet)
    assert corrected.assignments.set_index("id").source[sheet.id].tolist() == ["person"] * 3
    merged = gclr.merge(gclr.split(corrected, "Sky"), [names[0], names[20]], name="Both")
    assert (merged.folder, merged.assignments.id.tolist()) == (result.folder, list(range(60)))
    assert pickle.loads(pickle.dumps(merged)).codebook == merged.codebook


def test_the_functions_are_listed():
    assert {"cluster", "label", "assign", "correct", "GclrError"} <= set(dir(gclr))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: gclr.cluster(NODES, k=3, about="Hobbies.", language="Welsh", **PLAIN), "about, language have no"),
        (lambda: gclr.dry_run("label", NODES, codebook=list(TOPICS), budget=5, **PLAIN), "budget has no effect"),
        (lambda: gclr.assign(gclr.cluster(NODES, k=3, **PLAIN), NODES, label_column="label"), "reads no labels"),
        (
            lambda: gclr.dry_run(
                "label", NODES, codebook=list(TOPICS), language="Welsh", model="m", batch="b", encoder="tfidf"
            ),
            "language has no effect, since label writes no names",
        ),
    ],
)
def test_a_setting_without_effect_is_noted(call, said):
    with pytest.warns(gclr.GclrWarning, match=said):
        call()


@pytest.mark.filterwarnings("error::gclr.GclrWarning")
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_plain_call_notes_nothing(preset):
    gclr.label(NODES.text, codebook=list(TOPICS), preset=preset, **PLAIN)
