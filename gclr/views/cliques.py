"""A limit on the weight of links that come in cliques, as those derived from shared authors or references do.

A clique holds together whether or not its members share a subject, so such links can make groups of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gclr.settings.method import METHOD
from gclr.views.kmeans import kmeans
from gclr.views.linalg import principal_axes, unit_rows
from gclr.views.views import COARSE_COLUMNS, mixed_view

_WEDGES, _FEWEST_OPEN = 4000, 0.1
_WEIGHTS = (0.7, 0.5, 0.25)
_CLUSTER_COUNTS, _NODES_PER_CLUSTER = (4, 8, 16), 10


@dataclass(frozen=True)
class Wedges:
    """A sample of nodes with two of their neighbours each."""

    centres: np.ndarray
    first: np.ndarray
    second: np.ndarray
    is_closed: np.ndarray  # whether the two are linked

    @classmethod
    def sample(cls, links: sp.csr_array, are_linked: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "Wedges":
        degree, random = np.diff(links.indptr), np.random.default_rng(0)
        centres = np.flatnonzero(degree > 1)
        centres = random.choice(centres, _WEDGES) if len(centres) else centres
        one = random.integers(degree[centres])
        other = (one + random.integers(1, degree[centres])) % degree[centres]
        first, second = (links.indices[links.indptr[centres] + each] for each in (one, other))
        return cls(centres, first, second, are_linked(first, second) if len(centres) else centres > 0)

    @property
    def come_in_cliques(self) -> bool:
        """Pairs are the smallest cliques."""
        return not len(self.centres) or self.is_closed.mean() >= METHOD.clique_transitivity

    def keep_the_topic(self, features: np.ndarray) -> bool:
        """Whether texts are nearly as alike from one clique to the next as inside one."""
        if (is_open := ~self.is_closed).sum() <= _FEWEST_OPEN * len(is_open):
            return False
        centres, first, second = (features[each[is_open]] for each in (self.centres, self.first, self.second))
        first, second = (each - np.vstack([first, second]).mean(0) for each in (first, second))
        return bool((first * second).sum() >= METHOD.pure_homophily * (centres * (first + second)).sum() / 2)


def limited(weight: float, features: np.ndarray, smoothed: np.ndarray, far_links: np.ndarray) -> float:
    """The highest weight, up to that, at which clusters explain the texts nearly as well as without the links."""

    def explained(own: float) -> float:
        mixed = mixed_view(smoothed, far_links, own)
        centre, axes = principal_axes(mixed, COARSE_COLUMNS)
        points, counts = unit_rows((mixed - centre) @ axes), np.minimum(_CLUSTER_COUNTS, max(most, 2))
        return sum(_explained(features - features.mean(0), kmeans(points, int(count), 0)[1]) for count in counts)

    most = len(features) // _NODES_PER_CLUSTER
    least = explained(0) * METHOD.explained_by_cliques
    weights = [weight, *(each for each in _WEIGHTS if each < weight)]
    return next((each for each in weights[:-1] if explained(each) >= least), weights[-1])


def _explained(centred: np.ndarray, clusters: np.ndarray) -> float:
    """The share of the variance that lies between the clusters, less what chance gives."""
    members = sp.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    between = ((members @ centred) ** 2).sum(1) @ (1 / members.sum(1).clip(1))
    return float(between / max((centred**2).sum(), 1e-9) - members.shape[0] / len(clusters))
