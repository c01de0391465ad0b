"""How well groups of nodes fit the links."""

import numpy as np
import scipy.sparse as sp


def modularity(clusters: np.ndarray, adjacency: sp.csr_array) -> float:
    inside, volume = _edge_ends(clusters, adjacency)
    return float(inside.sum() / volume.sum() - ((volume / volume.sum()) ** 2).sum())


def conductance(clusters: np.ndarray, adjacency: sp.csr_array) -> float:
    """The share of a cluster's link ends that lead out of it, averaged over the clusters that have links."""
    inside, volume = _edge_ends(clusters, adjacency)
    return float(np.mean(1 - inside[volume > 0] / volume[volume > 0]))


def _edge_ends(clusters: np.ndarray, adjacency: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    compact = clusters.astype(np.int16)
    stays = np.repeat(compact, np.diff(adjacency.indptr)) == compact[adjacency.indices]
    inside = sp.csr_array((adjacency.data * stays, adjacency.indices, adjacency.indptr), adjacency.shape)
    return np.bincount(clusters, inside.sum(1)), np.bincount(clusters, adjacency.sum(1))
