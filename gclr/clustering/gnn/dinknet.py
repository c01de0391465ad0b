"""Dink-Net (Liu et al., 2023): tell real from shuffled features, then dilate the centres and shrink nodes to them."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv

from gclr.clustering.gnn.network import ClusterNetwork, GraphTensors
from gclr.clustering.gnn.products import spread
from gclr.views.kmeans import tightest_kmeans

_WIDTH = 256
_HOPS = 5
_SHARPNESS = 10.0  # logits per unit of squared distance
_RESTARTS = 10


def dink_losses(squared_distances: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Dilation and shrink, from [N, K] distances between nodes and centres, and [K, width] unit centres."""
    count = len(centres)
    dilation = -(2 - 2 * centres @ centres.T).sum() / (count * (count - 1))
    return dilation, squared_distances.mean()


class DinkNet(ClusterNetwork):
    learning_rate = 1e-3

    def __init__(self, feature_count: int, cluster_count: int) -> None:
        super().__init__(feature_count, cluster_count)
        self.encoder = GCNConv(feature_count, _WIDTH, normalize=False)
        self.activation = nn.PReLU(_WIDTH)
        self.projector = nn.Linear(_WIDTH, _WIDTH)
        self.centres = nn.Parameter(torch.randn(cluster_count, _WIDTH))

    def forward(self, graph: GraphTensors) -> Tensor:
        return -_SHARPNESS * (2 - 2 * self._embed(graph) @ self._unit_centres().T)

    def loss(self, graph: GraphTensors, logits: Tensor) -> Tensor:
        dilation, shrink = dink_losses(-logits / _SHARPNESS, self._unit_centres())
        return dilation + shrink

    def pretrain(self, graph: GraphTensors, epochs: int) -> None:
        """Nine tenths of the epochs discriminate; the rest cluster."""
        optimiser = torch.optim.Adam(self.parameters(), lr=self.learning_rate)
        for _ in range(epochs - epochs // 10):
            optimiser.zero_grad()
            self._discrimination_loss(graph.batch()).backward()
            optimiser.step()
        points = self._embed(graph.batch()).numpy(force=True)
        centres, _ = tightest_kmeans(points, len(self.centres), torch.randint(2**31, (_RESTARTS,)).tolist())
        self.centres.data = functional.normalize(torch.from_numpy(centres)).to(self.centres)
        super().pretrain(graph, epochs // 10)

    def _discrimination_loss(self, graph: GraphTensors) -> Tensor:
        shuffled = graph.normalised @ graph.x[torch.randperm(len(graph.x), device=graph.x.device)]
        # The sum over the projector's outputs, without forming them.
        direction, offset = self.projector.weight.sum(0), self.projector.bias.sum()
        real, fake = (self._encode(x) @ direction + offset for x in (graph.spread_x(), shuffled))
        return (functional.softplus(-real).mean() + functional.softplus(fake).mean()) / 2

    def _encode(self, spread_x: Tensor) -> Tensor:
        return self.activation(self.encoder.lin(spread_x) + self.encoder.bias)

    def _embed(self, graph: GraphTensors) -> Tensor:
        local = far = self._encode(graph.spread_x())
        for _ in range(_HOPS):
            far = spread(graph.normalised, far)
        return functional.normalize(local + far)

    def _unit_centres(self) -> Tensor:
        """Off the sphere, dilation has no lower bound."""
        return functional.normalize(self.centres)
