"""How well groups of nodes fit the links."""

import numpy as np
import scipy.sparse as sp
from scipy.special import entr


def links_between(own: np.ndarray, of_all: np.ndarray, adjacency: sp.csr_array, group_count: int) -> np.ndarray:
    """[groups, groups]: the weight of the links from the rows' nodes, in the groups `own`. -1 is no group."""
    size = group_count + 1
    pairs = np.repeat(own.astype(np.int32) % size * size, np.diff(adjacency.indptr)) + of_all[adjacency.indices] % size
    return np.bincount(pairs, adjacency.data, size**2).reshape(size, size)[:-1, :-1]


def modularity_of(clusters: np.ndarray, adjacency: sp.csr_array) -> float:
    return modularity(links_between(clusters, clusters, adjacency, int(clusters.max()) + 1))


def modularity(between: np.ndarray) -> float:
    volume = between.sum(1) / max(between.sum(), 1e-30)
    return float(between.trace() / max(between.sum(), 1e-30) - volume @ volume)


def compression(between: np.ndarray) -> float:
    """The nats that the groups save on each step of a random walk: the map equation (Rosvall and Bergstrom, 2008)."""
    volume = between.sum(1) / max(between.sum(), 1e-30)
    exits = volume - between.diagonal() / max(between.sum(), 1e-30)
    return float(entr(exits.sum()) - 2 * entr(exits).sum() + entr(exits + volume).sum())


def conductance(between: np.ndarray) -> float:
    """The share of a cluster's link ends that lead out of it, averaged over the clusters that have links."""
    volume = between.sum(1)
    return float(np.mean(1 - between.diagonal()[volume > 0] / volume[volume > 0]))
