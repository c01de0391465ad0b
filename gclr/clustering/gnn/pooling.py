"""The encoder that DMoN, MinCutPool and DiffPool share. They differ only in their loss."""

from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv

from gclr.clustering.gnn.network import ClusterNetwork, GraphTensors
from gclr.clustering.gnn.products import spread

_WIDTH = 64
_DROPOUT = 0.5
_MIN_COLUMNS = 16


class PoolingNetwork(ClusterNetwork):
    """Two GCN layers; the second gives the logits.

    Left free, such a network hardens within a few steps on whatever split it began with. So it reads only the
    strongest features, and its logits are held at unit variance until feedback comes.
    """

    weight_decay = 0.02

    def __init__(self, feature_count: int, cluster_count: int) -> None:
        super().__init__(feature_count, cluster_count)
        self.columns = min(feature_count, max(_MIN_COLUMNS, 2 * cluster_count))
        self.hidden = GCNConv(self.columns, _WIDTH, normalize=False)
        self.assign = GCNConv(_WIDTH, cluster_count, normalize=False, bias=False)
        self.dropout = nn.Dropout(_DROPOUT)
        self.standardise = nn.BatchNorm1d(cluster_count, eps=1e-9, track_running_stats=False)

    def forward(self, graph: GraphTensors) -> Tensor:
        hidden = functional.selu(self.hidden.lin(graph.spread_x(self.columns)) + self.hidden.bias)
        return self.standardise(spread(graph.normalised, self.assign.lin(self.dropout(hidden))))

    def pretrain(self, graph: GraphTensors, epochs: int) -> None:
        self.standardise.requires_grad_(False)
        super().pretrain(graph, epochs)
        self.standardise.requires_grad_(True)
