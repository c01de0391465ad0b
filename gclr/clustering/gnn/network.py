"""What a clustering network must provide, and what it is given."""

import sys
import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from gclr.clustering.gnn.products import trace
from gclr.clustering.gnn.sampling import NODES_PER_ROOT, with_surroundings
from gclr.views.diffusion import normalised
from gclr.views.linalg import tensor


@dataclass
class GraphTensors:
    """Each tensor is made on first use, so a graph that is only drawn from in batches never fills the device."""

    features: np.ndarray
    links: sp.csr_array
    batch_nodes: int = sys.maxsize
    _spread_x: dict[int | None, Tensor] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.features)

    def batch(self) -> "GraphTensors":
        """The graph for one training step: all of it or, if it is large, a random part."""
        if len(self) <= self.batch_nodes:
            return self
        return self.around(_random().choice(len(self), self.batch_nodes // NODES_PER_ROOT, replace=False))[0]

    def around(self, nodes: np.ndarray) -> tuple["GraphTensors", Tensor]:
        """A batch that holds these nodes, and their rows in it."""
        if len(self) <= self.batch_nodes:
            return self, tensor(nodes)
        roots, rows = np.unique(nodes, return_inverse=True)
        kept = with_surroundings(self.links, roots, self.batch_nodes, _random())
        return GraphTensors(self.features[kept], self.links[kept][:, kept].sorted_indices()), tensor(rows)

    @cached_property
    def x(self) -> Tensor:
        """[N, F] features."""
        return tensor(self.features)

    @cached_property
    def adjacency(self) -> Tensor:
        """[N, N] sparse CSR, symmetric, without self-loops."""
        return _sparse_tensor(self.links)

    @cached_property
    def normalised(self) -> Tensor:
        """Â, sparse CSR: pass it to GCNConv(normalize=False)."""
        return _sparse_tensor(normalised(self.links))

    @cached_property
    def degree(self) -> Tensor:
        return tensor(self.links.sum(1).astype(np.float32))

    @cached_property
    def edge_index(self) -> Tensor:
        return self.adjacency.to_sparse_coo().indices()

    def spread_x(self, columns: int | None = None) -> Tensor:
        """ÂX, of the first columns of X: what a first GCN layer need not compute at every step."""
        if columns not in self._spread_x:
            self._spread_x[columns] = self.normalised @ self.x[:, :columns].contiguous()
        return self._spread_x[columns]

    def within(self, assignments: Tensor) -> Tensor:
        """T = Σ(S ⊙ AS) = trace(SᵀAS): the weight of the links inside clusters, counted from both ends."""
        return trace(self.adjacency, assignments)


class ClusterNetwork(nn.Module):
    """Built as `Class(feature_count, cluster_count)`. Define `forward` and `loss`; override `pretrain` if need be."""

    learning_rate = 1e-2
    weight_decay = 0.0

    def __init__(self, feature_count: int, cluster_count: int) -> None:
        super().__init__()

    def forward(self, graph: GraphTensors) -> Tensor:
        """[N, K] cluster logits."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(graph)")

    def loss(self, graph: GraphTensors, logits: Tensor) -> Tensor:
        """The clustering loss, which uses no labels."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(graph, logits)")

    def pretrain(self, graph: GraphTensors, epochs: int) -> None:
        optimiser = torch.optim.Adam(self.parameters(), lr=self.learning_rate, weight_decay=self.weight_decay)
        for _ in range(epochs):
            optimiser.zero_grad()
            batch = graph.batch()
            self.loss(batch, self(batch)).backward()
            optimiser.step()


def _random() -> np.random.Generator:
    """Drawn from torch's generator, which the caller has seeded."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


def _sparse_tensor(matrix: sp.csr_array) -> torch.Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
        rows, columns = (tensor(part.astype(np.int64, copy=False)) for part in (matrix.indptr, matrix.indices))
        return torch.sparse_csr_tensor(rows, columns, tensor(matrix.data.astype(np.float32, copy=False)), matrix.shape)
