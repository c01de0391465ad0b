"""Smoothing over similar texts, in a form that needs no other node: a sample of anchors, which any row looks up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gclr.io.shards import node_blocks
from gclr.settings.method import METHOD
from gclr.views.diffusion import diffuse
from gclr.views.features import Features
from gclr.views.linalg import unit_rows
from gclr.views.neighbours import Search, find_cells, nearest_neighbours, neighbour_count

MOST_ANCHORS = 20_000
_MEASURED_ANCHORS, _CLOSEST = 2000, 3
_COPIES = 0.99  # their closeness says nothing of how close a new text would be


@dataclass(frozen=True)
class Surroundings:
    """A row for each node that was looked up."""

    similar: np.ndarray  # [nodes, count]: the nodes that are its nearest anchors, the nearest first
    smoothed: np.ndarray  # [nodes, columns]
    familiarity: np.ndarray  # 1 at the usual closeness to the anchors; 0 at half of that, or without text


@dataclass(frozen=True)
class Anchors:
    nodes: np.ndarray
    features: np.ndarray
    embeddings: np.ndarray | None  # they keep what the joined features drop of a text on a new subject
    diffused: np.ndarray  # their features, spread over the graph of similar anchors
    usual_closeness: float  # nearly all anchors are at least that close to the others
    cells: np.ndarray | None = None  # for the search, if the anchors are a sample

    @classmethod
    def fit(cls, features: Features, counted: np.ndarray) -> "Anchors":
        """`features` are those of the graph's first nodes, and the anchors are among the `counted` of these."""
        with_text = counted[features.joined[counted].any(1)]
        own = features.of_rows(nodes := with_text[:MOST_ANCHORS])
        points = own.joined
        count = neighbour_count(len(nodes), METHOD.similar_texts)
        diffused = unit_rows(diffuse(points, nearest_neighbours(points, count), METHOD.over_similar_texts))
        anchors = cls(nodes, points, own.kinds.get("embedding"), diffused - diffused.mean(0), 0.0)
        measured = own.of_rows(slice(_MEASURED_ANCHORS))
        others = Search(points).nearest(measured.joined, min(count + 1, len(nodes)))[:, -count:]
        closeness = anchors._closeness(measured, others)
        distinct = closeness[closeness < _COPIES]
        usual = float(np.quantile(distinct, METHOD.unfamiliar_share)) if len(distinct) else 0.0
        return replace(
            anchors, usual_closeness=usual, cells=find_cells(points) if len(with_text) > len(nodes) else None
        )

    def look_up(self, features: Features) -> Surroundings:
        points, has_text = features.joined, features.joined.any(1)
        count = min(neighbour_count(len(self.nodes), METHOD.similar_texts) + 1, len(self.nodes))
        nearest, smoothed = np.empty((len(points), count), int), np.empty(points.shape, np.float16)
        closeness = np.empty(len(points))
        for rows in node_blocks(len(points)):
            nearest[rows] = self._search.nearest(points[rows], count)
            around = self.diffused[nearest[rows, : METHOD.nearest_anchors]].mean(1)
            smoothed[rows] = unit_rows(METHOD.own_share * points[rows] + (1 - METHOD.own_share) * around)
            closeness[rows] = self._closeness(features.of_rows(rows), nearest[rows])
        smoothed[~has_text] = 0
        familiarity = np.clip(2 * closeness / max(self.usual_closeness, 1e-3) - 1, 0, 1) * has_text
        return Surroundings(self.nodes[nearest].astype(np.int32), smoothed, familiarity.astype(np.float32))

    @cached_property
    def _search(self) -> Search:
        return Search(self.features, self.cells)

    def _closeness(self, features: Features, nearest: np.ndarray) -> np.ndarray:
        own, theirs = features.joined, self.features
        if self.embeddings is not None and "embedding" in features.kinds:
            own, theirs = features.kinds["embedding"], self.embeddings
        cosines = np.einsum("nd,nkd->nk", own.astype(np.float32), theirs[nearest].astype(np.float32, copy=False))
        return np.sort(cosines, axis=1)[:, -_CLOSEST:].mean(1)
