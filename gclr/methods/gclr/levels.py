"""Broad groups of clusters."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage

from gclr.views.linalg import unit_rows


def broad_groups(points: np.ndarray, clusters: np.ndarray, cluster_count: int, group_count: int) -> np.ndarray:
    """The group of each cluster, by Ward's method on their directions, so that a cluster's size has no say."""
    sums = np.zeros((cluster_count, points.shape[1]), np.float32)
    np.add.at(sums, clusters, points)
    return np.asarray(cut_tree(linkage(unit_rows(sums), "ward"), min(group_count, cluster_count))[:, 0])
