"""DMoN (Tsitsulin et al., 2023): −(T − ‖Sᵀd‖²/2m)/2m + (√K/N)‖ΣᵢSᵢ‖ − 1, for assignments S [N, K]."""

from torch import Tensor

from gclr.clustering.gnn.network import GraphTensors
from gclr.clustering.gnn.pooling import PoolingNetwork


def dmon_losses(graph: GraphTensors, assignments: Tensor) -> tuple[Tensor, Tensor]:
    """Minus the soft modularity, and the penalty on collapse."""
    node_count, cluster_count = assignments.shape
    volume = graph.degree.sum()
    modularity = (graph.within(assignments) - (graph.degree @ assignments).square().sum() / volume) / volume
    return -modularity, cluster_count**0.5 / node_count * assignments.sum(0).norm() - 1


class DMoN(PoolingNetwork):
    def loss(self, graph: GraphTensors, logits: Tensor) -> Tensor:
        spectral, collapse = dmon_losses(graph, logits.softmax(1))
        return spectral + collapse
