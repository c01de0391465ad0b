"""A trained network as a start. Feedback fine-tunes all its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from gclr.clustering.gnn.network import ClusterNetwork, GraphTensors
from gclr.errors import GclrError
from gclr.feedback.ensemble import Member
from gclr.feedback.finetune import Objective, Weights
from gclr.graph.linalg import tensor
from gclr.graph.views import Views

_FEWEST_TUNING_STEPS, _MOST_TUNING_STEPS = 10, 50


@dataclass(frozen=True)
class GnnStart:
    network_class: type[ClusterNetwork]
    cluster_count: int
    weights: Weights

    @classmethod
    def fit(
        cls, views: Views, network_class: type[ClusterNetwork], cluster_count: int, epochs: int, seed: int
    ) -> "GnnStart":
        graph = _tensors(views)
        with _seeded(seed):
            network = network_class(graph.x.shape[1], cluster_count).to(graph.x.device)
            if (shape := tuple(network(graph).shape)) != (len(graph.x), cluster_count):
                raise GclrError(f"{network_class.__name__} must give [nodes, clusters] logits, not {list(shape)}.")
            network.pretrain(graph, epochs)
        return cls(network_class, cluster_count, _weights(network))

    def probabilities(self, views: Views, weights: Weights) -> np.ndarray:
        graph = _tensors(views)
        with _seeded(0), torch.no_grad():
            return self._network(graph, weights).eval()(graph).softmax(1).numpy(force=True)

    def tune(self, views: Views, objective: Objective, member: Member, own_loss: bool) -> Weights:
        """A network soon learns wrong answers by heart, so the less they weigh, the sooner it stops."""
        graph, nodes = _tensors(views), tensor(objective.nodes)
        share = member.alpha / max(member.alpha + member.beta, 1e-9)
        with _seeded(member.seed):
            network = self._network(graph, self.weights)
            optimiser = torch.optim.Adam(network.parameters(), lr=network.learning_rate)
            for _ in range(max(_FEWEST_TUNING_STEPS, round(_MOST_TUNING_STEPS * share**3))):
                optimiser.zero_grad()
                logits = network(graph)
                (objective.value(logits[nodes]) + (network.loss(graph, logits) if own_loss else 0)).backward()
                optimiser.step()
        return _weights(network)

    def _network(self, graph: GraphTensors, weights: Weights) -> ClusterNetwork:
        network = self.network_class(graph.x.shape[1], self.cluster_count)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network.to(graph.x.device)


def _tensors(views: Views) -> GraphTensors:
    """Fully trusted links are used bare, as in the paper."""
    return GraphTensors.of(views.features, views.links if views.link_weight == 1 else views.blended)


def _weights(network: ClusterNetwork) -> Weights:
    weights = {name: value.numpy(force=True) for name, value in network.state_dict().items()}
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise GclrError(f"Training {type(network).__name__} diverged: its weights are not finite.")
    return weights


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
