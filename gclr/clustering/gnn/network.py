"""What a clustering network must provide, and what it is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from gclr.graph.diffusion import normalised, sparse_tensor
from gclr.graph.linalg import tensor


@dataclass
class GraphTensors:
    x: Tensor  # [N, F] features
    adjacency: Tensor  # [N, N] sparse CSR, symmetric, without self-loops
    normalised: Tensor  # Â, sparse CSR: pass it to GCNConv(normalize=False)
    degree: Tensor  # [N]

    @classmethod
    def of(cls, features: np.ndarray, adjacency: sp.csr_array) -> "GraphTensors":
        degree = tensor(adjacency.sum(1).astype(np.float32))
        return cls(tensor(features), sparse_tensor(adjacency), sparse_tensor(normalised(adjacency)), degree)

    @cached_property
    def edge_index(self) -> Tensor:
        return self.adjacency.to_sparse_coo().indices()

    def within(self, assignments: Tensor) -> Tensor:
        """T = Σ(S ⊙ AS) = trace(SᵀAS): the weight of the links inside clusters, counted from both ends."""
        return (assignments * (self.adjacency @ assignments)).sum()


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
            self.loss(graph, self(graph)).backward()
            optimiser.step()
