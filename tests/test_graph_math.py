import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, f1_score, normalized_mutual_info_score
from sklearn.neighbors import kneighbors_graph
from torch_geometric.nn import APPNP

from gclr.evidence.beliefs import Beliefs
from gclr.methods.gclr.metrics import contingency, label_scores
from gclr.pipeline.cluster_summary import cluster_scores
from gclr.settings.method import METHOD, Diffusion
from gclr.stages.count import Counts
from gclr.views import diffusion
from gclr.views.kmeans import cells
from gclr.views.neighbours import Search, find_cells, nearest_neighbours
from gclr.views.partitions import conductance, links_between, modularity_of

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
    assert modularity_of(clusters, adjacency) == pytest.approx(nx.community.modularity(graph, groups))
    assert conductance(links_between(clusters, clusters, adjacency, 3)) == pytest.approx(np.mean(leaving))


@quick
@given(st.integers(0, 10**6))
def test_accuracy_and_f1_see_through_renumbering(seed):
    random = np.random.default_rng(seed)
    labels = np.arange(80) % 4
    predicted = np.where(random.random(80) < 0.8, labels, random.integers(4, size=80))
    scores = label_scores(contingency(labels, random.permutation(4)[predicted]))
    assert scores["accuracy"] == pytest.approx((labels == predicted).mean())
    assert scores["f1"] == pytest.approx(f1_score(labels, predicted, average="macro"))
    assert scores["nmi"] == pytest.approx(normalized_mutual_info_score(labels, predicted))
    assert scores["ari"] == pytest.approx(adjusted_rand_score(labels, predicted))


def scores_of(given, start, said):
    """Of a run that changed nothing. A node that was not asked about has None, and one without a label -1."""
    nodes = pd.DataFrame({"given_label": given, "start": start, "best": start, "llm_label": said, "count": 1})
    no_links = np.zeros((2, 2))
    return cluster_scores(Counts(None, nodes, nodes, nodes.dropna().astype(int), no_links, no_links, None, None), False)


def test_scores_skip_what_is_missing():
    scores = scores_of([0, -1, 1, 1], [0, 0, 1, 1], None)
    assert (scores["final"]["accuracy"], scores["final"]["modularity"], scores["answers"]) == (1, None, None)


def test_a_models_answers_are_scored_through_the_starts_matching():
    scores = scores_of([0, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [1, None, 0, 1, -1, None])
    assert scores["answers"] == {"accuracy": 0.5, "start_accuracy": 0.75}


@quick
@given(st.integers(0, 10**6), st.sampled_from([Diffusion(0.3, 4), Diffusion(0.2, 7), Diffusion(0.06, 30)]))
def test_diffusion_is_appnp_within_its_stated_error_for_any_features(seed, chosen):
    _, adjacency = random_graph(seed)
    exact = APPNP(chosen.steps, chosen.restart)(torch.eye(24), torch.tensor(np.array(adjacency.nonzero())).long())
    error = np.linalg.norm(diffusion.diffuse(np.eye(24, dtype=np.float32), adjacency, chosen) - exact.numpy(), 2)
    assert error < (METHOD.diffusion_error if chosen.steps > 4 else 1e-5)


def test_a_search_by_cells_finds_most_of_the_nearest():
    random = np.random.default_rng(0)
    points = random.standard_normal((100, 16)).repeat(60, 0) + 0.5 * random.standard_normal((6000, 16))
    queries, points = np.split(
        random.permutation(points / np.linalg.norm(points, axis=1, keepdims=True)).astype("f4"), [500]
    )
    found, exact = Search(points, find_cells(points)).nearest(queries, 5), np.argsort(-queries @ points.T)[:, :5]
    assert (found[:, None] == exact[..., None]).any(2).mean() > 0.98


def test_a_search_in_cells_may_have_no_queries():
    points = np.random.default_rng(0).standard_normal((6000, 8), np.float32)
    assert Search(points, find_cells(points)).nearest(points[:0], 5).shape == (0, 5)


def test_the_most_similar_points_match_a_full_sort():
    queries, points = np.split(np.random.default_rng(0).standard_normal((900, 8), np.float32), [600])
    np.testing.assert_array_equal(Search(points).nearest(queries, 5), np.argsort(-queries @ points.T)[:, :5])


@pytest.mark.parametrize(("size", "count"), [(2, 5), (7, 5), (33, 1), (97, 5), (301, 3)])
def test_nearest_neighbours_are_exact_at_any_size(size, count):
    points = np.random.default_rng(size).standard_normal((size, 6)).astype(np.float32)
    one_way = kneighbors_graph(points, min(count, size - 1), metric="cosine").toarray() > 0
    np.testing.assert_array_equal(nearest_neighbours(points, count).toarray() > 0, one_way | one_way.T)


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
    np.testing.assert_allclose(
        Beliefs.of(values).with_neighbours(sp.csr_array(weights), Beliefs.of(values), 0.3)[:], expected, rtol=1e-6
    )
