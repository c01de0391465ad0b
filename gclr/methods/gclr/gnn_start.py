"""A trained network as a start. Feedback fine-tunes all its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch

from gclr.clustering.gnn.network import ClusterNetwork, GraphTensors
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.methods.gclr.ensemble import Member
from gclr.methods.gclr.start import KEPT_CLUSTERS, Objective, Weights
from gclr.views.hardware import on_cpu_if_out_of_memory, sparse_device, uses_cuda
from gclr.views.views import GraphViews

_FEWEST_TUNING_STEPS, _MOST_TUNING_STEPS = 10, 50


@dataclass(frozen=True)
class GnnStart:
    network_class: type[ClusterNetwork]
    cluster_count: int
    batch_nodes: int
    weights: Weights = field(default_factory=dict)  # none until it is trained

    def train(self, views: GraphViews, epochs: int, seed: int) -> Weights:
        graph, name = _tensors(views, self.batch_nodes), self.network_class.__name__
        with _seeded(seed):
            network = self.network_class(graph.features.shape[1], self.cluster_count).to(sparse_device())
            batch = graph.batch()
            if (shape := tuple(network(batch).shape)) != (len(batch), self.cluster_count):
                raise GclrError(f"{name} must give [nodes, clusters] logits, not {list(shape)}.")
            network.pretrain(graph, epochs)
        return _weights(network)

    @on_cpu_if_out_of_memory
    def beliefs(self, views: GraphViews, *members: Weights) -> Beliefs:
        """On the whole graph at once: without gradients, that takes a fraction of the memory of training."""
        graph = _tensors(views, self.batch_nodes)
        with _seeded(0), torch.no_grad():
            total = np.zeros((len(graph), self.cluster_count), np.float32)
            for weights in members:
                total += self._network(graph, weights).eval()(graph).softmax(1).numpy(force=True)
        return Beliefs.collect(lambda rows: total[rows] / len(members), len(graph), self.cluster_count, KEPT_CLUSTERS)

    def tune(self, views: GraphViews, objective: Objective, member: Member, own_loss: bool) -> Weights:
        """A network soon learns wrong answers by heart, so the less they weigh, the sooner it stops."""
        graph = _tensors(views, self.batch_nodes)
        share = member.alpha / max(member.alpha + member.beta, 1e-9)
        with _seeded(member.seed):
            network = self._network(graph, self.weights)
            optimiser = torch.optim.Adam(network.parameters(), lr=network.learning_rate)
            for _ in range(max(_FEWEST_TUNING_STEPS, round(_MOST_TUNING_STEPS * share**3))):
                optimiser.zero_grad()
                batch, rows = graph.around(objective.nodes)
                logits = network(batch)
                (objective.value(logits[rows]) + (network.loss(batch, logits) if own_loss else 0)).backward()
                optimiser.step()
        return _weights(network)

    def _network(self, graph: GraphTensors, weights: Weights) -> ClusterNetwork:
        network = self.network_class(graph.features.shape[1], self.cluster_count)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network.to(sparse_device())


def _tensors(views: GraphViews, batch_nodes: int) -> GraphTensors:
    """Fully trusted links are used bare, as in the paper."""
    return GraphTensors(views.features, views.links if views.link_weight == 1 else views.blended, batch_nodes)


def _weights(network: ClusterNetwork) -> Weights:
    weights = {name: value.numpy(force=True) for name, value in network.state_dict().items()}
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise GclrError(f"Training {type(network).__name__} diverged: its weights are not finite.")
    return weights


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if uses_cuda() else []):
        torch.manual_seed(seed)
        yield
