"""Broad groups of clusters."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage

from gclr.views.linalg import group_means, unit_rows


def broad_groups(points: np.ndarray, clusters: np.ndarray, cluster_count: int, group_count: int) -> np.ndarray:
    """The group of each cluster, by Ward's method on their directions, so that a cluster's size has no say."""
    directions = unit_rows(group_means(points, clusters, cluster_count))
    return np.asarray(cut_tree(linkage(directions, "ward"), min(group_count, cluster_count))[:, 0])
