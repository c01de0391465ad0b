"""DiffPool (Ying et al., 2018): ‖A − SSᵀ‖ = √(‖A‖² − 2T + ‖G‖²), plus mean row entropy; S is [N, K], G = SᵀS."""

import math

from torch import Tensor

from gclr.clustering.gnn.network import GraphTensors
from gclr.clustering.gnn.pooling import PoolingNetwork

_ENTROPY_WEIGHT = 0.05


def diffpool_losses(graph: GraphTensors, assignments: Tensor, scale: Tensor | float) -> tuple[Tensor, Tensor]:
    """‖scale·A − SSᵀ‖, and the mean entropy of the assignments."""
    gram = assignments.T @ assignments
    squared = scale**2 * graph.adjacency.values().square().sum() - 2 * scale * graph.within(assignments)
    entropy = -(assignments * (assignments + 1e-15).log()).sum(1).mean()
    return (squared + gram.square().sum()).sqrt(), entropy


class DiffPool(PoolingNetwork):
    def loss(self, graph: GraphTensors, logits: Tensor) -> Tensor:
        """On a sparse graph ‖G‖² swamps T, and uniform assignments win. So A is scaled to the mass of SSᵀ."""
        node_count, cluster_count = logits.shape
        mass = node_count**2 / cluster_count
        scale = mass / graph.degree.sum()
        link, entropy = diffpool_losses(graph, logits.softmax(1), scale)
        # ‖scale·A‖ is constant and huge; this factor brings the part of `link` that training can change to order 1.
        link_weight = scale * graph.adjacency.values().norm() / mass
        return link_weight * link + _ENTROPY_WEIGHT * entropy / math.log(cluster_count)
