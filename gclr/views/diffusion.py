"""Spread features over a graph, and build the graph of nearest neighbours. No N×N matrix is formed."""

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import embedding_bag, pad

from gclr.io.graph import undirected
from gclr.settings.method import Diffusion
from gclr.views.hardware import on_cpu_if_out_of_memory
from gclr.views.linalg import tensor, unit_rows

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
def diffuse(features: np.ndarray, adjacency: sp.csr_array, diffusion: Diffusion) -> np.ndarray:
    """Personalised PageRank: Z ← restart·X + (1 − restart)·ÂZ."""
    transition = normalised(adjacency)
    firsts, neighbours = tensor(transition.indptr[:-1]), tensor(transition.indices)
    weights = tensor(transition.data.astype(np.float32, copy=False))
    spread = origin = tensor(features)
    for _ in range(diffusion.steps):  # a sparse product, by a kernel that is up to twice as quick as `addmm`
        spread = embedding_bag(neighbours, spread, firsts, mode="sum", per_sample_weights=weights)
        spread.lerp_(origin, diffusion.restart)
    return spread.cpu().numpy()


def nearest_neighbours(features: np.ndarray, count: int) -> sp.csr_array:
    """Link each node to its `count` most similar ones."""
    points = unit_rows(features)
    nearest = most_similar(points, points, min(count + 1, len(points)))  # each node also finds itself
    return undirected(np.arange(len(points)).repeat(nearest.shape[1]), nearest.ravel(), len(points))


def neighbour_count(node_count: int, wanted: int) -> int:
    """In a small graph, that many neighbours would reach across clusters."""
    return max(1, min(wanted, node_count // 15))


@on_cpu_if_out_of_memory
def most_similar(queries: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """[queries, count]: the points with the highest dot products, exactly, the highest first.

    Ranking is slow and maxima are quick, so only the best bundles of points are ranked.
    """
    bundles = max(count, -(-len(points) // _BUNDLE))
    padded = pad(tensor(points), (0, 0, 0, _BUNDLE * bundles - len(points)))
    step = _GPU_BLOCK_ROWS if padded.is_cuda else _CPU_BLOCK_ROWS
    space, steps = padded.new_empty(step, len(padded)), bundles * torch.arange(_BUNDLE, device=padded.device)
    nearest = np.empty((len(queries), count), np.int32)
    for first in range(0, len(queries), step):
        block = tensor(queries[first : first + step])
        likeness = torch.mm(block, padded.T, out=space[: len(block)])
        likeness[:, len(points) :] = -torch.inf
        best = likeness.view(-1, _BUNDLE, bundles).amax(1).topk(count, sorted=False).indices
        places = (best[:, None] + steps[:, None]).flatten(1)
        found = places.gather(1, likeness.gather(1, places).topk(count).indices)
        nearest[first : first + step] = found.numpy(force=True)
    return nearest
