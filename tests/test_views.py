"""Views are made row by row, and the links' weight rests on estimates that can be checked."""

import itertools

import numpy as np
import pandas as pd
import pytest

import gclr
from benchmarks.generated import planted_graph
from benchmarks.loading import load_graph, sharded_views, views_of
from gclr.views.link_weight import hop_correlations
from tests.helpers import described


def test_a_row_gets_the_same_views_alone_as_in_its_graph():
    graph = load_graph(*planted_graph(nodes=600, classes=4).tables())
    views, nodes = sharded_views(graph), np.array([300, 5, 77])
    alone = views.shards.take(nodes).rows()
    for name, view in views.sample.rows().items():
        np.testing.assert_allclose(alone[name], view[nodes], atol=1e-5)


def test_hop_correlations_match_a_loop():
    graph = planted_graph(nodes=60, classes=3)
    features, around = views_of(graph).features, [graph.adjacency[[node]].indices for node in range(60)]
    mean = np.mean([features[each].mean(0) for each in around], axis=0)
    variance = np.mean([((features[each] - mean) ** 2).sum(1).mean() for each in around])
    one = np.mean([((features[each] - mean) @ (features[node] - mean)).mean() for node, each in enumerate(around)])
    pairs = [
        (features[a] @ features[b], len(each) ** -2) for each in around for a, b in itertools.permutations(each, 2)
    ]
    two = np.average(np.array(pairs)[:, 0], weights=np.array(pairs)[:, 1]) - mean @ mean
    np.testing.assert_allclose(hop_correlations(graph.adjacency, features), [one / variance, two / variance], atol=1e-4)


@pytest.mark.parametrize(("homophily", "words"), [(0.4, 40), (0.8, 40), (0.8, 15)])
def test_they_tell_the_links_homophily_however_poor_the_texts(homophily, words):
    graph = planted_graph(nodes=4000, classes=4, words=words, homophily=homophily)
    one, two = hop_correlations(graph.adjacency, views_of(graph, link_weight=0).features)
    assert two / one == pytest.approx(homophily, abs=0.1)


@pytest.fixture(params=["cluster", "label", "learn"])
def run(request, tmp_path):
    """Without links, and with a few answers that the features cannot predict."""
    nodes, _ = planted_graph(nodes=500, classes=4, fuzziness=0.2).tables()
    nodes = pd.concat([nodes, nodes.assign(id=nodes.id + "-copy")[::10], pd.DataFrame({"id": ["blank"], "text": [""]})])
    said = nodes[:200].assign(label=nodes.label[:200].where(nodes.index[:200] % 30 > 0, "class 3"))
    said.to_csv(tmp_path / "answers.csv", index=False)
    chosen = {
        "cluster": {"k": 4, "answers": tmp_path / "answers.csv"},
        "label": {"codebook": described(4), "answers": tmp_path / "answers.csv"},
        "learn": {"model": "none"},
    }[request.param]
    nodes = nodes.assign(label=nodes.id.map(said.set_index("id").label) if request.param == "learn" else None)
    return nodes, getattr(gclr, request.param)(nodes, encoder="tfidf", out=tmp_path / "run", **chosen)


def test_the_same_text_gets_the_same_label_under_any_id(run):
    nodes, result = run
    assert result.assignments.label.groupby(nodes.text.to_numpy()).nunique().max() == 1
    assert gclr.assign(result.folder, nodes.assign(id="new " + nodes.id)).label.equals(result.assignments.label)


def test_assign_applies_the_runs_own_model(run):
    """A space at the end hides the text from the look-up, and changes no view."""
    nodes, result = run
    again = gclr.assign(
        result.folder, nodes[200:500].assign(id="new " + nodes.id[200:500], text=nodes.text[200:500] + " ")
    )
    columns = ["label", "confidence"]
    pd.testing.assert_frame_equal(
        again[columns], result.assignments[columns][200:500].reset_index(drop=True), atol=2e-3
    )


def test_a_text_that_says_nothing_known_has_the_confidence_of_a_guess(run):
    _, result = run
    new = gclr.assign(result.folder, pd.DataFrame({"id": ["a", "b"], "text": [" ", "a recipe for plum jam"]}))
    np.testing.assert_allclose([*new.confidence, result.assignments.confidence.iloc[-1]], 1 / 4, atol=0.01)
