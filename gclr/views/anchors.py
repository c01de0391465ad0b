"""Smoothing over similar texts, in a form that needs no other node: a sample of anchors, which any row looks up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from gclr.io.shards import node_blocks
from gclr.settings.method import METHOD
from gclr.views.diffusion import diffuse
from gclr.views.features import Features, uncentred
from gclr.views.linalg import unit_rows
from gclr.views.neighbours import Search, find_cells, nearest_neighbours, neighbour_count

MOST_ANCHORS = 20_000
_MEASURED_ANCHORS = 2000
_ITSELF = 0.999  # a cosine
_MAD_TO_SD = 1.48


@dataclass(frozen=True)
class Surroundings:
    """A row for each node that was looked up."""

    similar: np.ndarray  # [nodes, count]: the nodes that are its nearest anchors, the nearest first
    smoothed: np.ndarray  # [nodes, columns]
    novelty: np.ndarray  # from 0 to 1: how much further from them it is than is usual; 1 without a text


@dataclass(frozen=True)
class Anchors:
    nodes: np.ndarray
    features: np.ndarray
    embeddings: np.ndarray | None  # they keep what the joined features drop of a text on a new subject
    diffused: np.ndarray  # their features, spread over the graph of similar anchors
    cells: np.ndarray | None = None  # for the search, if the anchors are many
    mean: np.ndarray | None = None  # that was taken off the embeddings: it is what the run's texts have in common

    @classmethod
    def fit(cls, nodes: np.ndarray, own: Features, mean: np.ndarray) -> "Anchors":
        """From a random sample of nodes that have a text. It is taken to be all of them, unless it is too large."""
        points = own.joined[:MOST_ANCHORS]
        count = neighbour_count(len(points), METHOD.similar_texts)
        diffused = unit_rows(diffuse(points, nearest_neighbours(points, count), METHOD.over_similar_texts))
        embeddings = own.of_rows(slice(MOST_ANCHORS)).kinds.get("embedding")
        return cls(nodes[:MOST_ANCHORS], points, embeddings, diffused - diffused.mean(0), find_cells(points), mean)

    def look_up(self, features: Features) -> Surroundings:
        points, has_text = features.joined, features.joined.any(1)
        nearest, smoothed = np.empty((len(points), self._count), int), np.empty(points.shape, np.float16)
        ruler = self._by_embedding if self.embeddings is not None and "embedding" in features.kinds else self._by_joined
        own, novelty = features.kinds["embedding"] if ruler.mean is not None else points, np.empty(len(points), "f4")
        for rows in node_blocks(len(points)):
            nearest[rows] = self._search.nearest(points[rows], self._count)
            around = self.diffused[nearest[rows, : METHOD.nearest_anchors]].mean(1)
            smoothed[rows] = unit_rows(METHOD.own_share * points[rows] + (1 - METHOD.own_share) * around)
            novelty[rows] = ruler.novelty(own[rows], nearest[rows])
        smoothed[~has_text], novelty[~has_text] = 0, 1
        return Surroundings(self.nodes[nearest].astype(np.int32), smoothed, novelty)

    @property
    def _count(self) -> int:
        return min(neighbour_count(len(self.nodes), METHOD.similar_texts) + 1, len(self.nodes))

    @cached_property
    def _search(self) -> Search:
        return Search(self.features, self.cells)

    @cached_property
    def _by_embedding(self) -> "_Ruler":
        assert self.embeddings is not None and self.mean is not None
        return _Ruler(uncentred(self.embeddings, self.mean), self.mean, self._among_themselves)

    @cached_property
    def _by_joined(self) -> "_Ruler":
        return _Ruler(self.features, None, self._among_themselves)

    @cached_property
    def _among_themselves(self) -> np.ndarray:
        return self._search.nearest(self.features[:_MEASURED_ANCHORS], self._count)


@dataclass(frozen=True)
class _Ruler:
    """Novelty is a robust z-score of the mean cosine with the nearest anchors, put through a logistic function."""

    anchors: np.ndarray
    mean: np.ndarray | None
    nearest_of_first: np.ndarray

    def novelty(self, own: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        usual, spread = self._usual
        closeness = self._closeness(own if self.mean is None else uncentred(own, self.mean), nearest)
        return expit(METHOD.novelty_sharpness * ((usual - closeness) / spread - METHOD.novel_deviations))

    @cached_property
    def _usual(self) -> tuple[float, float]:
        closeness = self._closeness(self.anchors[: len(self.nearest_of_first)], self.nearest_of_first)
        usual = float(np.median(closeness))
        spread = _MAD_TO_SD * float(np.median(abs(closeness - usual)))
        return usual, max(spread, METHOD.least_closeness_spread * usual, 1e-3)

    def _closeness(self, own: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """An anchor finds itself, and any other text one anchor more, so the same number count for both."""
        cosines = np.sort(np.einsum("nd,nkd->nk", own, self.anchors[nearest]), axis=1)
        if cosines.shape[1] == 1:
            return cosines[:, 0]
        return np.where(cosines[:, -1] > _ITSELF, cosines[:, :-1].mean(1), cosines[:, 1:].mean(1))
