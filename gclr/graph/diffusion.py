"""Spread features over a graph, and build the graph of nearest neighbours. No N×N matrix is formed."""

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import embedding_bag, pad

from gclr.graph.graph import undirected
from gclr.graph.kmeans import cells
from gclr.graph.linalg import tensor, unit_rows
from gclr.hardware import on_cpu_if_out_of_memory

_EXACT_SEARCH_POINTS = 40_000
_CELL_POINTS = 10_000
_CPU_BLOCK_ROWS, _GPU_BLOCK_ROWS = 256, 4096
_BUNDLE = 16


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
    transition = normalised(adjacency)
    firsts, neighbours = tensor(transition.indptr[:-1]), tensor(transition.indices)
    weights = tensor(transition.data.astype(np.float32, copy=False))
    spread = origin = tensor(features)
    for _ in range(steps):  # a sparse product, by a kernel that is up to twice as quick as `addmm`
        spread = embedding_bag(neighbours, spread, firsts, mode="sum", per_sample_weights=weights)
        spread.lerp_(origin, restart)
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
        found = min(count + 1, len(members))  # each node also finds itself
        nearest = _most_similar(tensor(points[members]), found)
        sources.append(np.repeat(members, found).astype(np.int32))
        targets.append(members[nearest.cpu().numpy().ravel()].astype(np.int32))
    return undirected(np.concatenate(sources), np.concatenate(targets), len(points))


def _most_similar(points: torch.Tensor, count: int) -> torch.Tensor:
    """[points, count], exactly. Ranking is slow and maxima are quick, so only the best bundles of points are ranked."""
    bundles = max(count, -(-len(points) // _BUNDLE))
    padded = pad(points, (0, 0, 0, _BUNDLE * bundles - len(points)))
    blocks = points.split(_GPU_BLOCK_ROWS if points.is_cuda else _CPU_BLOCK_ROWS)
    space, steps = points.new_empty(len(blocks[0]), len(padded)), bundles * torch.arange(_BUNDLE, device=points.device)
    nearest = []
    for block in blocks:
        likeness = torch.mm(block, padded.T, out=space[: len(block)])
        likeness[:, len(points) :] = -torch.inf
        best = likeness.view(-1, _BUNDLE, bundles).amax(1).topk(count, sorted=False).indices
        places = (best[:, None] + steps[:, None]).flatten(1)
        nearest.append(places.gather(1, likeness.gather(1, places).topk(count, sorted=False).indices))
    return torch.cat(nearest)
