"""Spread features over a graph, and build the graph of nearest neighbours. No N×N matrix is formed."""

import warnings

import numpy as np
import scipy.sparse as sp
import torch

from gclr.graph.graph import undirected
from gclr.graph.kmeans import cells
from gclr.graph.linalg import tensor, unit_rows
from gclr.hardware import on_cpu_if_out_of_memory

_EXACT_SEARCH_POINTS = 40_000
_CELL_POINTS = 10_000
_ROWS_PER_BLOCK = 1024


def sparse_tensor(matrix: sp.csr_array, index_type: type = np.int64) -> torch.Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
        rows, columns = (tensor(part.astype(index_type, copy=False)) for part in (matrix.indptr, matrix.indices))
        return torch.sparse_csr_tensor(rows, columns, tensor(matrix.data.astype(np.float32, copy=False)), matrix.shape)


def normalised(adjacency: sp.csr_array) -> sp.csr_array:
    """Â = D^-½ (A + I) D^-½, as in a GCN."""
    looped = adjacency + sp.eye_array(adjacency.shape[0], dtype=np.float32)
    scale = looped.sum(1) ** -0.5
    looped.data *= np.repeat(scale, np.diff(looped.indptr))
    looped.data *= scale[looped.indices]
    return looped


@on_cpu_if_out_of_memory
def diffuse(features: np.ndarray, adjacency: sp.csr_array, restart: float, steps: int) -> np.ndarray:
    """Personalised PageRank: Z ← restart·X + (1 − restart)·ÂZ."""
    transition, origin = sparse_tensor(normalised(adjacency), np.int32), tensor(features)
    spread, spare = origin.clone(), torch.empty_like(origin)
    for _ in range(steps):
        spread, spare = torch.addmm(origin, transition, spread, beta=restart, alpha=1 - restart, out=spare), spread
    return spread.cpu().numpy()


def search_cells(points: np.ndarray) -> list[np.ndarray]:
    """The groups within which nearest neighbours are looked for: one, unless the points are many."""
    return cells(points, _CELL_POINTS if len(points) > _EXACT_SEARCH_POINTS else len(points))


@on_cpu_if_out_of_memory
def nearest_neighbours(features: np.ndarray, count: int, groups: list[np.ndarray] | None = None) -> sp.csr_array:
    """Link each node to its `count` most similar ones. In a large graph, only its own cell is searched."""
    points = unit_rows(features)
    sources, targets = [], []
    for members in groups or search_cells(points):
        candidates = tensor(points[members])
        found = min(count + 1, len(members))  # each node also finds itself
        nearest = torch.cat([(block @ candidates.T).topk(found).indices for block in candidates.split(_ROWS_PER_BLOCK)])
        sources.append(np.repeat(members, found).astype(np.int32))
        targets.append(members[nearest.cpu().numpy().ravel()].astype(np.int32))
    return undirected(np.concatenate(sources), np.concatenate(targets), len(points))
