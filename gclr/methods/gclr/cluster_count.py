"""Choose the number of clusters, without labels."""

from dataclasses import dataclass

import numpy as np

from gclr.settings import MAX_CLUSTERS
from gclr.views.clusters import best_kmeans, find_centres, nearest_centres, sharpened
from gclr.views.partitions import modularity_of
from gclr.views.views import GraphViews, Views

_MOST = 60
_NODES_PER_CLUSTER = 5
_NEARLY_BEST = 0.985
_RUNNERS_UP = 3


@dataclass(frozen=True)
class Candidate:
    k: int
    modularity: float


def most_clusters(node_count: int) -> int:
    return int(np.clip(node_count // _NODES_PER_CLUSTER, 2, _MOST))


def rank_cluster_counts(views: GraphViews) -> list[Candidate]:
    """The choice, then its runners-up.

    Modularity levels off once the real groups are found, and keeps creeping up as they are split. So the choice is
    the fewest clusters that come close to the best.
    """
    most = most_clusters(len(views.features))
    counts = np.unique(np.geomspace(2, most, 28).round().astype(int)).tolist()
    points = sharpened(views, min(most, 10))
    candidates = [
        Candidate(k, modularity_of(nearest_centres(views, best_kmeans(views, points, k, 0, restarts=4)), views.blended))
        for k in counts
    ]
    best = max(candidate.modularity for candidate in candidates)
    chosen = next(each for each in candidates if each.modularity >= best - (1 - _NEARLY_BEST) * abs(best))
    others = sorted((each for each in candidates if each != chosen), key=lambda each: -each.modularity)
    return [chosen, *others[:_RUNNERS_UP]]


def count_for_table(views: GraphViews, answered: Views, label_count: int, own_count: int) -> int:
    """A cluster for each of a table's labels, and those of the graph's own that its `answered` nodes never reach."""
    centres = find_centres(views, own_count, seed=0)
    unreached = np.setdiff1d(nearest_centres(views, centres), nearest_centres(answered, centres))
    return int(np.clip(label_count + len(unreached), 2, min(MAX_CLUSTERS, len(views))))
