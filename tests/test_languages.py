"""On examples/three_languages.csv, whose texts are model-written and model-labelled."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import normalized_mutual_info_score

import gclr
from benchmarks.loading import load_graph
from gclr.views.keywords import distinctive_keywords
from gclr.views.language import Languages
from gclr.views.words import Words

FILE = Path(__file__).parents[1] / "examples" / "three_languages.csv"
MIXED = pd.read_csv(FILE)


def test_texts_in_one_language_are_told_from_mixed_ones(tmp_path):
    found = {language: Languages.of(rows.text).main for language, rows in MIXED.groupby("language")}
    assert found == {"English": "en", "German": "de", "Chinese": "zh"}
    assert Languages.of(MIXED.text[:26]).main is None
    assert Languages.of(english := [text[:60] for text in load_graph("scipy").texts[::5]]) == Languages("en", False)
    assert Languages.of([*english, *MIXED.text[MIXED.language == "German"][:3]]) == Languages("en", True)


def test_a_script_without_spaces_has_words():
    assert Words.fit(["GPU和行星, ok"] * 2)[0].vocabulary == ["gpu", "ok", "和行", "行星"]
    chinese = MIXED[MIXED.language == "Chinese"].groupby("label").text.agg(list)
    assert "行星" in distinctive_keywords(chinese.tolist())[chinese.index.get_loc("astronomy")]


@pytest.mark.outside
def test_mixed_text_groups_by_topic_and_equal_texts_are_encoded_once(shared_ray, tmp_path):
    twice = pd.concat([MIXED, MIXED[:5].assign(id=MIXED.id + "-copy", links=None)])
    result = gclr.cluster(twice, model="none", out=tmp_path / "run")
    clusters = result.assignments.cluster
    print(
        *(normalized_mutual_info_score(twice[name], clusters) for name in ("language", "label")), result.codebook.names
    )
    assert normalized_mutual_info_score(twice.language, clusters) < 0.15
    assert normalized_mutual_info_score(twice.label, clusters) > 0.75
    assert result.summary["features"]["encoded"] == len(MIXED)
    french = pd.DataFrame({"id": ["fr"], "text": ["Le gardien de but a arrêté un penalty."]})
    joined = clusters.to_numpy() == gclr.assign(tmp_path / "run", french).cluster[0]
    assert set(twice.label[joined]) == {MIXED.label[6]}  # with K chosen, a topic may have several clusters


@pytest.mark.outside
def test_a_small_minority_joins_its_subjects():
    english, others = (MIXED[(MIXED.language == "English") == is_english] for is_english in (True, False))
    openings = ["", "Today: ", "A note. ", "As reported: ", "In short, ", "From the archive: ", "News: "]
    many = pd.concat(english.assign(text=opening + english.text + end) for opening in openings for end in ("", " Wow!"))
    few = others.groupby(["label", "language"]).head(2)
    result = gclr.cluster([*many.text, *few.text], k=4, model="none", clean=False)
    assert "multilingual" not in result.summary["features"]["encoder"]["name"]
    clusters = result.assignments.cluster.to_numpy()
    meant = many.label.groupby(clusters[: len(many)]).agg(lambda labels: labels.mode()[0])
    assert (meant[clusters[len(many) :]].to_numpy() == few.label).mean() > 0.85
