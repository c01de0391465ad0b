"""Decide every node's label, shard by shard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gclr.asking.selection import Predict
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import Evidence
from gclr.io.arrays import array, places_in
from gclr.io.graph import Graph
from gclr.io.shards import Shards
from gclr.stages.runner import Stages
from gclr.stages.smooth import SimilarTexts
from gclr.stages.views import ShardedViews, ViewShards
from gclr.views.views import Views

_SAVED_COLUMNS = 48
# The columns of these nodes, given their views and the places of their given labels. gclr.stages.columns has them.
Decision = Callable[[np.ndarray, Views, np.ndarray], dict[str, Any]]


def predict(stages: Stages, views: ViewShards, decision: Decision) -> Shards:
    predictions = stages.shards("predictions", views.graph.sharding)
    stages.run("label every node", partial(_predict, views, decision, predictions), predictions.sharding)
    return predictions


def saved_points(views: Views) -> np.ndarray:
    """For the map, and for `split`."""
    return views.coarse(_SAVED_COLUMNS).astype(np.float16)


def _predict(source: ViewShards, decision: Decision, predictions: Shards, shard: int) -> None:
    nodes = predictions.sharding.nodes(shard)
    views, given = source.take(nodes), source.graph.column("label", nodes)
    more = {
        "given_label": given,
        "points": saved_points(views),
        "novelty": views.surroundings.novelty.astype(np.float64),
    }
    predictions.write(shard, decision(nodes, views, given) | more)


@dataclass(frozen=True)
class Twins:
    """A node that nothing tells from a labelled one is decided as that is."""

    graph: Graph
    uses_links: bool
    settled: Evidence
    keys: np.ndarray  # in order
    rows: np.ndarray  # of `settled`, for each key

    @classmethod
    def of(cls, views: ShardedViews, settled: Evidence, are_followed: bool = True) -> "Twins":
        graph, uses_links = views.shards.graph, bool(views.shards.over_links)
        rows = np.flatnonzero((settled.nodes < len(graph)) & are_followed)
        found = views.stages.gather(partial(twin_keys, graph, uses_links), settled.nodes[rows], graph.sharding)
        keys, firsts = np.unique(array(found, "key"), return_index=True)
        return cls(graph, uses_links, settled, keys, rows[firsts])

    def __call__(self, nodes: np.ndarray, views: Views) -> np.ndarray:
        """Each node's own row of `settled`, or else its twin's, or -1."""
        rows, keys = self.settled.rows_of(nodes), array(twin_keys(self.graph, self.uses_links, nodes), "key")
        places = places_in(self.keys, keys)
        has_twin = (rows < 0) & (places >= 0) & (keys != 0) & views.features.any(1)
        rows[has_twin] = self.rows[places[has_twin]]
        return rows


def twin_keys(graph: Graph, uses_links: bool, nodes: np.ndarray) -> pa.Table:
    """0 for a node that its links set apart."""
    return pa.table({"key": graph.cleaned_column("key", nodes) * ~(graph.are_linked(nodes) & uses_links)})


def with_neighbours(stages: Stages, views: ShardedViews, alone: Predict, class_count: int, share: float) -> Predict:
    """Each node's probabilities mixed with those of its links and similar texts. It predicts for whole shards only."""
    shards, sample = views.shards, views.sample
    own = stages.shards("unsmoothed", shards.graph.sharding)
    stages.run("apply the ensemble", partial(_write_beliefs, shards, alone, own), own.sharding)
    similar = SimilarTexts.of(shards.surroundings, shards.viewer.anchors)
    return _Smoothed(shards.graph, similar, (sample.link_weight, sample.similar_weight), own, class_count, share)


def _write_beliefs(views: ViewShards, alone: Predict, own: Shards, shard: int) -> None:
    beliefs = alone(nodes := own.sharding.nodes(shard), views.take(nodes))
    own.write(shard, {"classes": beliefs.classes, "probabilities": beliefs.probabilities})


@dataclass(frozen=True)
class _Smoothed:
    graph: Graph
    similar: SimilarTexts
    weights: tuple[float, float]
    own: Shards
    class_count: int
    share: float

    def __call__(self, nodes: np.ndarray, _views: Views) -> Beliefs:
        shard = int(nodes[0]) // self.own.sharding.shard_nodes
        blended = self.weights[0] * self.graph.adjacency_of(shard) + self.weights[1] * self.similar.adjacency_of(shard)
        others, places = np.unique(blended.indices, return_inverse=True)
        links = sp.csr_array((blended.data, places, blended.indptr), (len(nodes), len(others)))
        return self._of(nodes).with_neighbours(links, self._of(others), self.share)

    def _of(self, nodes: np.ndarray) -> Beliefs:
        table = self.own.take(nodes)
        return Beliefs(array(table, "classes"), array(table, "probabilities"), self.class_count)
