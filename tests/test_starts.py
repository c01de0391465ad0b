from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import normalized_mutual_info_score as nmi
from torch_geometric.nn import DMoNPooling, dense_diff_pool, dense_mincut_pool

from benchmarks.generated import planted_graph, with_hubs, with_shuffled_links
from benchmarks.loading import views_of
from gclr import GclrError
from gclr.clustering.gnn import ClusterNetwork, GraphTensors
from gclr.clustering.gnn.diffpool import diffpool_losses
from gclr.clustering.gnn.dinknet import dink_losses
from gclr.clustering.gnn.dmon import dmon_losses
from gclr.clustering.gnn.mincut import mincut_losses
from gclr.clustering.gnn.registry import network_class
from gclr.evidence.table import Evidence
from gclr.methods.gclr.cluster_count import ClusterCounts
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.methods.gclr.ensemble import Member
from gclr.methods.gclr.finetune import Lesson, fine_tune
from tests.helpers import classes_of, topic_graph, trained

GNNS = ["dmon", "mincut", "diffpool", "dinknet"]


def clusters_of(start, views):
    return start.beliefs(views, start.weights).best


@pytest.fixture(params=range(3))
def tiny(request):
    """A random graph, sparse and dense, with random logits."""
    graph = planted_graph(nodes=30, classes=3, seed=request.param)
    torch.manual_seed(request.param)
    tensors = GraphTensors(np.zeros((30, 2), np.float32), graph.adjacency)
    return tensors, tensors.adjacency.to_dense(), 2 * torch.randn(30, 4)


def test_mincut_loss_matches_pyg(tiny):
    graph, dense, logits = tiny
    torch.testing.assert_close(mincut_losses(graph, logits.softmax(1)), dense_mincut_pool(graph.x, dense, logits)[2:])


@pytest.mark.parametrize("scale", [1.0, 7.5])
def test_diffpool_loss_matches_pyg(tiny, scale):
    graph, dense, logits = tiny
    expected = dense_diff_pool(graph.x, scale * dense, logits, normalize=False)[2:]
    torch.testing.assert_close(diffpool_losses(graph, logits.softmax(1), scale), expected)


def test_dmon_loss_matches_pyg(tiny):
    graph, dense, logits = tiny
    assignments, _, _, spectral, _, collapse = DMoNPooling(4, 3)(10 * logits, dense)
    torch.testing.assert_close(dmon_losses(graph, assignments[0]), (spectral, collapse))


@pytest.mark.parametrize("method", ["dmon", "mincut"])
def test_a_step_has_the_gradients_of_pygs_layers_and_a_dense_loss(method):
    graph = planted_graph(nodes=30, classes=3)
    torch.manual_seed(0)
    tensors, network = GraphTensors(torch.randn(30, 16).numpy(), graph.adjacency), network_class(method)(16, 4).eval()
    hidden = torch.selu(network.hidden(tensors.x, tensors.normalised))
    logits = network.standardise(network.assign(hidden, tensors.normalised))
    dense = replace(tensors)
    dense.within = lambda assignments: torch.trace(assignments.T @ tensors.adjacency.to_dense() @ assignments)
    ours, theirs = network.loss(tensors, network(tensors)), network.loss(dense, logits)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(network.parameters())) for loss in (ours, theirs)))


def test_dink_loss_matches_brute_force():
    torch.manual_seed(0)
    nodes, centres = (torch.nn.functional.normalize(torch.randn(count, 5)) for count in (9, 3))
    between = [(a - b).square().sum() for i, a in enumerate(centres) for j, b in enumerate(centres) if i != j]
    to_centres = [(node - centre).square().sum() for node in nodes for centre in centres]
    expected = (-torch.stack(between).mean(), torch.stack(to_centres).mean())
    torch.testing.assert_close(dink_losses(torch.cdist(nodes, centres) ** 2, centres), expected)


@pytest.mark.parametrize("method", GNNS)
def test_each_gnn_finds_plain_topics_and_follows_feedback(method):
    graph = topic_graph()
    views = views_of(graph)
    start, again = (trained(views, method, 3, epochs=100, seed=1, batch_nodes=100) for _ in range(2))
    clusters = clusters_of(start, views)
    assert nmi(classes_of(graph), clusters) > 0.9
    assert all(np.array_equal(start.weights[name], again.weights[name]) for name in start.weights)

    moved = np.where(np.arange(60) < 20, clusters[-1], clusters)
    tuned = fine_tune(views, Lesson(start, Evidence.of(np.arange(60), moved), 0), Member(1, 0, 0, 0, 0))
    assert (start.beliefs(views, tuned).best == moved).mean() > 0.9
    assert all(not np.array_equal(tuned[name], start.weights[name]) for name in tuned if name.endswith("lin.weight"))


class WrongShape(ClusterNetwork):
    def forward(self, graph):
        return graph.x


@pytest.mark.parametrize(
    ("method", "cause"),
    [("no_such_module:Net", "Cannot import"), ("json:JSONDecoder", "subclass"), (f"{__name__}:WrongShape", "logits")],
)
def test_a_bad_network_is_named(method, cause):
    with pytest.raises(GclrError, match=cause):
        trained(views_of(topic_graph()), method, 3, epochs=1, seed=0, batch_nodes=100)


@pytest.mark.parametrize("seed", range(3))
def test_good_links_are_used_and_misleading_ones_ignored(seed):
    graph = planted_graph(nodes=1200, classes=5, fuzziness=0.4, seed=seed)

    def score(views):
        return nmi(classes_of(graph), clusters_of(DiffusionStart.fit(views, 5, seed), views))

    text_alone = score(views_of(graph, link_weight=0))
    assert score(views_of(graph)) > text_alone + 0.1
    for spoilt in (with_shuffled_links(graph, seed), with_hubs(graph, seed=seed)):
        assert score(views_of(spoilt)) > text_alone - 0.02
        assert score(views_of(spoilt, link_weight=1)) < text_alone - 0.02


@pytest.mark.parametrize("classes", [4, 9])
def test_the_number_of_clusters_is_found(classes):
    views = views_of(planted_graph(nodes=1000, classes=classes, fuzziness=0.05, homophily=0.9))
    counts = ClusterCounts.of(views)
    assert abs(counts.single - classes) <= 1
    assert len({counts.single, *(each.k for each in counts.runners_up(counts.single))}) == 4
