"""MinCutPool (Bianchi et al., 2020): −T / Σᵢdᵢ‖Sᵢ‖² + ‖G/‖G‖ − I/√K‖, for assignments S [N, K] and G = SᵀS."""

import torch
from torch import Tensor

from gclr.clustering.gnn.network import GraphTensors
from gclr.clustering.gnn.pooling import PoolingNetwork


def mincut_losses(graph: GraphTensors, assignments: Tensor) -> tuple[Tensor, Tensor]:
    """The relaxed normalised cut, and the distance from orthogonal clusters of equal size."""
    cut = -graph.within(assignments) / (graph.degree @ assignments.square().sum(1))
    gram = assignments.T @ assignments
    identity = torch.eye(len(gram), device=gram.device)
    return cut, (gram / gram.norm() - identity / len(gram) ** 0.5).norm()


class MinCut(PoolingNetwork):
    def loss(self, graph: GraphTensors, logits: Tensor) -> Tensor:
        cut, orthogonality = mincut_losses(graph, logits.softmax(1))
        return cut + orthogonality
