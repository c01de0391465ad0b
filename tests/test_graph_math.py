import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from sklearn.neighbors import kneighbors_graph
from torch_geometric.nn import APPNP

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import Evidence
from gclr.methods.gclr.metrics import all_scores, answer_scores, label_scores
from gclr.settings.method import Diffusion
from gclr.views import diffusion
from gclr.views.kmeans import cells
from gclr.views.partitions import conductance, modularity

quick = settings(max_examples=25, derandomize=True, deadline=None)


def random_graph(seed, nodes=24):
    graph = nx.gnp_random_graph(nodes, 0.2, seed=seed)
    return graph, sp.csr_array(nx.to_scipy_sparse_array(graph), dtype=np.float32)


@quick
@given(st.integers(0, 10**6))
def test_link_scores_match_networkx(seed):
    graph, adjacency = random_graph(seed)
    clusters = np.random.default_rng(seed).integers(3, size=24)
    groups = [set(np.flatnonzero(clusters == each).tolist()) for each in np.unique(clusters)]
    leaving = [nx.cut_size(graph, group) / nx.volume(graph, group) for group in groups if nx.volume(graph, group)]
    assert modularity(clusters, adjacency) == pytest.approx(nx.community.modularity(graph, groups))
    assert conductance(clusters, adjacency) == pytest.approx(np.mean(leaving))


@quick
@given(st.integers(0, 10**6))
def test_accuracy_and_f1_see_through_renumbering(seed):
    random = np.random.default_rng(seed)
    labels = np.arange(80) % 4
    predicted = np.where(random.random(80) < 0.8, labels, random.integers(4, size=80))
    scores = label_scores(labels, random.permutation(4)[predicted])
    assert scores["accuracy"] == pytest.approx((labels == predicted).mean())
    assert scores["f1"] == pytest.approx(f1_score(labels, predicted, average="macro"))


def test_scores_skip_what_is_missing():
    scores = all_scores(np.array([0, 0, 1, 1]), sp.csr_array((4, 4)), ["a", None, "b", "b"])
    assert (scores["accuracy"], scores["modularity"]) == (1, None)


def test_a_models_answers_are_scored_through_the_starts_matching():
    start, labels = np.array([1, 1, 1, 0, 0, 0]), ["a", "a", "b", "b", "b", "b"]
    answers = Evidence.of(np.array([0, 2, 3, 4]), np.array([1, 0, 1, -1]))
    assert answer_scores(answers, start, labels) == {"accuracy": 0.5, "start_accuracy": 0.75}


@quick
@given(st.integers(0, 10**6))
def test_diffusion_matches_appnp(seed):
    _, adjacency = random_graph(seed)
    features = np.random.default_rng(seed).standard_normal((24, 5), np.float32)
    expected = APPNP(K=7, alpha=0.2)(torch.tensor(features), torch.tensor(np.array(adjacency.nonzero())).long())
    np.testing.assert_allclose(diffusion.diffuse(features, adjacency, Diffusion(0.2, 7)), expected, atol=1e-5)


def test_the_most_similar_points_match_a_full_sort():
    queries, points = np.split(np.random.default_rng(0).standard_normal((900, 8), np.float32), [600])
    np.testing.assert_array_equal(diffusion.most_similar(queries, points, 5), np.argsort(-queries @ points.T)[:, :5])


@pytest.mark.parametrize(("size", "count"), [(2, 5), (7, 5), (33, 1), (97, 5), (301, 3)])
def test_nearest_neighbours_are_exact_at_any_size(size, count):
    points = np.random.default_rng(size).standard_normal((size, 6)).astype(np.float32)
    one_way = kneighbors_graph(points, min(count, size - 1), metric="cosine").toarray() > 0
    np.testing.assert_array_equal(diffusion.nearest_neighbours(points, count).toarray() > 0, one_way | one_way.T)


def test_cells_split_even_identical_points():
    parts = cells(np.ones((50, 2), np.float32), 8)
    assert max(map(len, parts)) <= 8
    assert sorted(np.concatenate(parts)) == list(range(50))


def test_mixing_with_neighbours_matches_a_loop():
    random = np.random.default_rng(0)
    weights, values = random.random((8, 8)) * (random.random((8, 8)) < 0.4), random.random((8, 3))
    weights[0] = 0
    expected = [
        0.7 * own + 0.3 * np.average(values, 0, row) if row.any() else own
        for own, row in zip(values, weights, strict=True)
    ]
    np.testing.assert_allclose(Beliefs.of(values).with_neighbours(sp.csr_array(weights), 0.3)[:], expected, rtol=1e-6)
