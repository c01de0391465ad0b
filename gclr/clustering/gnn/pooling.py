"""The encoder that DMoN, MinCutPool and DiffPool share. They differ only in their loss."""

from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv

from gclr.clustering.gnn.network import ClusterNetwork, GraphTensors

_WIDTH = 64
_DROPOUT = 0.5


class PoolingNetwork(ClusterNetwork):
    """Two GCN layers; the second gives the logits."""

    def __init__(self, feature_count: int, cluster_count: int) -> None:
        super().__init__(feature_count, cluster_count)
        self.hidden = GCNConv(feature_count, _WIDTH, normalize=False)
        self.assign = GCNConv(_WIDTH, cluster_count, normalize=False)
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, graph: GraphTensors) -> Tensor:
        hidden = functional.selu(self.hidden(graph.x, graph.normalised))
        return self.assign(self.dropout(hidden), graph.normalised)
