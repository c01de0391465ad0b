"""A clustering network of your own. From this folder: gclr cluster scipy -k 9 --method my_gnn:SageModularity"""

from torch import Tensor
from torch_geometric.nn import SAGEConv

from gclr.clustering.gnn import ClusterNetwork, GraphTensors
from gclr.clustering.gnn.dmon import dmon_losses


class SageModularity(ClusterNetwork):
    def __init__(self, feature_count: int, cluster_count: int) -> None:
        super().__init__(feature_count, cluster_count)
        self.first = SAGEConv(feature_count, 32)
        self.second = SAGEConv(32, cluster_count)

    def forward(self, graph: GraphTensors) -> Tensor:
        return self.second(self.first(graph.x, graph.edge_index).relu(), graph.edge_index)

    def loss(self, graph: GraphTensors, logits: Tensor) -> Tensor:
        minus_modularity, collapse = dmon_losses(graph, logits.softmax(1))
        return minus_modularity + collapse
