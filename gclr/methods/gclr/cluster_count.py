"""Choose the number of clusters, without labels."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gclr.settings import MAX_CLUSTERS
from gclr.settings.method import METHOD
from gclr.views.clusters import best_kmeans, find_centres, nearest_centres, sharpened
from gclr.views.partitions import compression, links_between, modularity
from gclr.views.views import COARSE_COLUMNS, GraphViews, Views, similar_pairs

_MOST, _TRIED = 200, 32
_NODES_PER_CLUSTER = 5
_PATIENCE = 4  # candidates in a row that are best in neither way
_SPREADS = {"modularity": 0.4, "compression": 1.6}  # about what one pair adds to a score's standard error
_RUNNERS_UP = 3
_SMALL_PART, _MOST_ADDED = 0.6, 10


@dataclass(frozen=True)
class Candidate:
    k: int
    modularity: float  # of the links and the pairs of similar texts
    compression: float  # of a walk over the similar texts


@dataclass(frozen=True)
class ClusterCounts:
    """Both scores level off once the real groups are found, so a choice is the fewest clusters that come near the best.

    Modularity finds the broad groups, but cannot see small ones. The map equation does.
    """

    candidates: list[Candidate]
    link_weight: float = 0.0
    pair_count: float = np.inf  # of similar texts: the fewer, the more the scores vary by chance
    fewest_unswallowing: int = 0  # with fewer clusters, some small group that keeps to itself is lost in another

    @classmethod
    def of(cls, views: GraphViews) -> "ClusterCounts":
        similar = similar_pairs(views.surroundings.similar, np.asarray(views.features.any(1)), len(views))
        is_copy, points, candidates = np.arange(len(views)) < views.core, dict[int, np.ndarray](), list[Candidate]()
        is_copy[views.originals] = False
        most, partitions = most_clusters(len(views.originals)), []
        for k in np.unique(np.geomspace(2, _MOST, _TRIED).round().clip(max=most).astype(int)).tolist():
            # Sharpening is slow, so near counts share it. They have as many columns as the largest needs.
            scale = min(most, 10) if k <= COARSE_COLUMNS else 2 ** int(np.ceil(np.log2(k)))
            points[scale] = sharpened(views, min(scale, most)) if scale not in points else points[scale]
            centres = best_kmeans(
                views, points[scale], k, 0, restarts=4 if k <= 10 else 2 if k <= COARSE_COLUMNS else 1
            )
            clusters = np.where(is_copy, -1, nearest_centres(views, centres))
            of_all, of_texts = (links_between(clusters, clusters, each, k) for each in (views.blended, similar))
            candidates.append(Candidate(k, modularity(of_all), compression(of_texts)))
            partitions.append((clusters[views.originals], 1 - of_texts.diagonal() / of_texts.sum(1).clip(1e-9)))
            if k > 10 and cls(candidates)._peak < len(candidates) - _PATIENCE:
                break
        finest = int(np.argmax([each.compression for each in candidates]))
        swallowing = [at for at in range(finest) if _swallows(*partitions[at], *partitions[finest])]
        return cls(candidates, views.link_weight, similar.nnz / 2, candidates[max(swallowing, default=-1) + 1].k)

    @property
    def broad(self) -> int:
        return self._fewest("modularity", METHOD.nearly_best_modularity)

    @property
    def single(self) -> int:
        """For one level. The more the links are trusted, the less the texts' detail counts."""
        share = METHOD.nearly_best_compression - METHOD.compression_beside_links * self.link_weight
        k = max(self.broad, self._fewest("compression", share))
        # Among many clusters, some small group is always swallowed.
        return self.fewest_unswallowing if k < self.fewest_unswallowing <= k + _MOST_ADDED else k

    @property
    def fine(self) -> int:
        return max(2 * self.broad, self.single, self._fewest("compression", METHOD.fine_compression))

    def runners_up(self, k: int) -> list[Candidate]:
        return sorted((each for each in self.candidates if each.k != k), key=lambda each: abs(np.log(each.k / k)))[
            :_RUNNERS_UP
        ]

    @property
    def _peak(self) -> int:
        return int(np.argmax([(each.modularity, each.compression) for each in self.candidates], 0).max())

    def _fewest(self, score: str, share: float) -> int:
        scores = np.array([getattr(each, score) for each in self.candidates])
        margin = max((1 - share) * abs(scores.max()), _SPREADS[score] / np.sqrt(max(self.pair_count, 1)))
        return self.candidates[np.argmax(scores >= scores.max() - margin)].k


def _swallows(clusters: np.ndarray, exits: np.ndarray, finer: np.ndarray, finer_exits: np.ndarray) -> bool:
    """Whether a finer cluster is a small part of its own, though far fewer of its links leave it than is usual."""
    shared = sp.csr_array((np.ones(len(finer)), (finer, clusters)), (len(finer_exits), len(exits))).toarray()
    is_small_part = shared.max(1) < _SMALL_PART * shared.sum(0)[shared.argmax(1)]
    return bool((is_small_part & shared.any(1) & (finer_exits <= METHOD.self_contained_exits * np.median(exits))).any())


def most_clusters(node_count: int) -> int:
    return int(np.clip(node_count // _NODES_PER_CLUSTER, 2, _MOST))


def count_for_table(views: GraphViews, answered: Views, label_count: int, own_count: int) -> int:
    """A cluster for each of a table's labels, and those of the graph's own that its `answered` nodes never reach."""
    centres = find_centres(views, own_count, seed=0)
    unreached = np.setdiff1d(nearest_centres(views, centres), nearest_centres(answered, centres))
    return int(np.clip(label_count + len(unreached), 2, min(MAX_CLUSTERS, len(views))))
