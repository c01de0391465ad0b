"""The views of a graph in its shards, and the sample of them that the driver works on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gclr.io.arrays import array, sparse, table_of, with_columns
from gclr.io.graph import Graph, nearest_in_turn
from gclr.io.shards import Shards
from gclr.stages.features import FITTED_NODES, distinct, enough_of, feature_columns, features_in
from gclr.stages.runner import Stages
from gclr.stages.smooth import LookUp, over_links, surroundings_in
from gclr.views.anchors import MOST_ANCHORS, Anchors
from gclr.views.cliques import Wedges, limited
from gclr.views.copies import are_copies
from gclr.views.features import Featuriser
from gclr.views.link_weight import link_weight
from gclr.views.views import LINK_VIEWS, GraphViews, Viewer, Views
from gclr.views.wording import Likeness, Wording
from gclr.views.words import Words

SAMPLE_NODES = 2**16
_TRIED_NODES = 3000
_SAMPLE_LINKS, _LINKS_PER_NODE = 50_000, 10
Result = TypeVar("Result")


@dataclass(frozen=True)
class Originals:
    """Those of the first nodes that have a say in what the groups are: no copy, non-answer or blank."""

    nodes: np.ndarray
    copy_share: float

    @classmethod
    def find(cls, graph: Graph, features: Shards) -> "Originals":
        if graph.cleaned is None:  # the nodes of a run of format 1, which kept no texts
            return cls(np.flatnonzero(array(features.take(graph.first(SAMPLE_NODES)), "joined").any(1)), 0.0)
        nodes, first = distinct(graph, SAMPLE_NODES), graph.first(SAMPLE_NODES)
        joined = array(features.take(nodes, "joined"), "joined")
        nodes, joined = (each[joined.any(1)] if joined.any() else each for each in (nodes, joined))
        is_copy = are_copies(joined[:MOST_ANCHORS].astype(np.float32), lambda rows: graph.texts(nodes[rows]))
        kept = enough_of(np.delete(nodes, np.flatnonzero(is_copy)), nodes)
        said = first[~graph.cleaned_column("is_empty", first)]
        repeats = len(said) - len(np.unique(graph.cleaned_column("key", said))) if len(nodes) < len(said) else 0
        return cls(kept, (repeats + len(nodes) - len(kept)) / len(first))


@dataclass(frozen=True)
class ViewShards:
    """Any process can make any node's views from these."""

    graph: Graph
    featuriser: Featuriser
    features: Shards
    surroundings: Shards
    over_links: dict[str, Shards]
    viewer: Viewer  # only its anchors, until the sample is drawn
    wording: Wording | None = None
    originals: Originals | None = None  # None for `assign`'s documents

    def take(self, nodes: np.ndarray) -> Views:
        return self.views_in(self.rows(nodes))

    def rows(self, nodes: np.ndarray) -> pa.Table:
        tables = [self.features.take(nodes, *self._feature_columns), self.surroundings.take(nodes)]
        tables += [shards.take(nodes).rename_columns([name]) for name, shards in self.over_links.items()]
        tables += [table_of({"words": self.tfidf(nodes, self.wording.words)})] if self.wording else []
        return pa.table({name: table[name] for table in tables for name in table.column_names})

    def kept(self, nodes: np.ndarray) -> pa.Table:
        """What a run keeps of them: enough to make their views again. Of the words, those of the codebook."""
        rows = self.rows(nodes).drop_columns(["similar", "smoothed", "novelty", "says_something"])
        if self.wording is None:
            return rows
        words = sparse(rows, "words", len(self.wording.words.vocabulary))
        words.data *= np.isin(words.indices, self.wording.used_words)
        words.eliminate_zeros()
        return with_columns(rows, table_of({"words": words}))

    @cached_property
    def _feature_columns(self) -> list[str]:
        return feature_columns(self.features)

    def views_in(self, rows: pa.Table) -> Views:
        return views_in(rows, self.viewer, self.wording)

    def tfidf(self, nodes: np.ndarray, words: Words) -> sp.csr_array:
        """`words` are the featuriser's, if it has any."""
        if self.featuriser.words is None:
            return words.weigh(self.graph.stream(nodes))
        return sparse(self.features.take(nodes, "words", "words_weights"), "words", len(words.vocabulary))


@dataclass(frozen=True)
class ShardedViews:
    """The driver's way to them."""

    shards: ViewShards
    sample: GraphViews
    sampled: np.ndarray  # the node of each of its rows
    stages: Stages

    @property
    def link_weight(self) -> float:
        return self.sample.link_weight

    def __len__(self) -> int:
        return len(self.shards.graph)

    def take(self, nodes: np.ndarray) -> Views:
        if (nodes < self.sample.core).all():
            return self.sample.take(nodes)
        return self.shards.views_in(self.stages.gather(self.shards.rows, nodes, self.shards.graph.sharding))

    def map(
        self,
        function: Callable[[Views, Any], Result],
        tasks: Sequence[tuple[np.ndarray, Any]],
        name: str = "sum answers",
    ) -> Iterator[tuple[int, Result]]:
        take = self.shards.take if self.stages.spreads(len(tasks)) else self.take
        return self.stages.map(name, partial(on_views, function, take), tasks)

    def beside(self, likeness: Likeness) -> "ShardedViews":
        """With each node's likeness to some classes. It is given for the core of the sample."""
        shards = replace(self.shards, wording=likeness.wording)
        return replace(self, shards=shards, sample=replace(self.sample, likeness=likeness))


def views_in(rows: pa.Table, viewer: Viewer, wording: Wording | None) -> Views:
    own, over = features_in(rows), {name: array(rows, name) for name in LINK_VIEWS if name in rows.column_names}
    views = viewer.views(own, surroundings_in(rows), over, array(rows, "degree") > 0)
    if wording is None:
        return views
    tfidf = sparse(rows, "words", len(wording.words.vocabulary))
    return replace(views, likeness=wording.of(tfidf, own.kinds.get("embedding")))


def smooth(stages: Stages, graph: Graph, featuriser: Featuriser, features: Shards, with_links: bool) -> ViewShards:
    def fit() -> Anchors:
        nodes = originals.nodes[: MOST_ANCHORS + 1]
        return Anchors.fit(nodes, features_in(features.take(nodes)), featuriser.mean_embedding)

    originals = stages.once("originals", Originals, partial(Originals.find, graph, features))
    anchors, around = stages.once("anchors", Anchors, fit), stages.shards("surroundings", graph.sharding)
    stages.run("find similar texts", LookUp(graph, features, anchors, around), graph.sharding)
    over = over_links(stages, graph, features, anchors, around) if with_links and graph.edge_counts.kept else {}
    viewer = Viewer(anchors, 0.0, np.zeros(0), np.zeros(0))
    return ViewShards(graph, featuriser, features, around, over, viewer, originals=originals)


def sample_views(stages: Stages, shards: ViewShards, weight: float | None, is_whole: bool) -> ShardedViews:
    """`weight` is that of the links, and is estimated unless it is given. `is_whole` samples every node."""
    assert shards.originals is not None
    graph, anchors, counted = shards.graph, shards.viewer.anchors, shards.originals.nodes
    core = graph.first(len(graph) if is_whole else SAMPLE_NODES)
    links, linked_rows, beyond = graph.adjacency(core), None, core[:0]
    if len(core) < len(graph):
        links, linked_rows, beyond = _some_links(links)
    rows = shards.rows(core)
    if len(beyond):
        rows = pa.concat_tables([rows, stages.gather(shards.rows, beyond, graph.sharding)])

    def fit() -> Viewer:
        chosen, first = weight if shards.over_links else 0.0, rows.take(counted[:FITTED_NODES])
        if chosen is None:
            chosen = _estimated_weight(stages, graph, np.append(core, beyond), links, rows, first[:_TRIED_NODES])
        far_links = array(first, "far_links") if shards.over_links else None
        return Viewer.fit(anchors, chosen, array(first, "smoothed"), far_links)

    shards = replace(shards, viewer=stages.once(f"viewer-{weight}-{len(core)}", Viewer, fit))
    sample = GraphViews.of(shards.views_in(rows), len(core), links, counted, linked_rows)
    return ShardedViews(shards, sample, np.append(core, beyond), stages)


def _estimated_weight(
    stages: Stages, graph: Graph, nodes: np.ndarray, links: sp.csr_array, rows: pa.Table, tried: pa.Table
) -> float:
    """`links` and `rows` are of the sampled `nodes`, and `tried` are some of those rows."""
    joined = array(rows, "joined").astype(np.float32)
    has_text = sp.diags_array(joined.any(1).astype(np.float32))
    links = sp.csr_array(has_text @ links @ has_text).sorted_indices()
    if not links.nnz or not (weight := round(link_weight(links, array(rows, "degree"), joined), 2)):
        return 0.0
    wedges = Wedges.sample(links, partial(_are_linked, stages, graph, nodes))
    has_one_hub_each = 0 < graph.edge_counts.shared_ends < 1.5 * len(graph)  # so two steps never leave a clique
    if not wedges.come_in_cliques or (wedges.keep_the_topic(joined) and not has_one_hub_each):
        return weight
    return limited(weight, *(array(tried, name).astype(np.float32) for name in ("joined", "smoothed", "far_links")))


def _are_linked(stages: Stages, graph: Graph, nodes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first` and `second` are places among the `nodes`."""
    distinct_nodes, rows = np.unique(nodes[first], return_inverse=True)
    links = sparse(stages.gather(graph.links.take, distinct_nodes, graph.sharding), "neighbours", len(graph))
    return np.asarray(links[rows, nodes[second]] > 0)


def _some_links(links: sp.csr_array) -> tuple[sp.csr_array, int, np.ndarray]:
    """A few links of each of the first nodes; how many nodes those are; and the nodes beyond the core that they reach.

    The links that are kept make up for the weight of the others.
    """
    core, degree = links.shape[0], np.diff(links.indptr)
    count = int(np.searchsorted(degree.clip(max=_LINKS_PER_NODE).cumsum(), _SAMPLE_LINKS, "right"))
    some = nearest_in_turn(links[:count], np.arange(count), _LINKS_PER_NODE)
    some.data *= (degree[:count] / _LINKS_PER_NODE).clip(1).repeat(np.diff(some.indptr))
    beyond = np.unique(some.indices[some.indices >= core])
    places = np.where(some.indices < core, some.indices, core + np.searchsorted(beyond, some.indices))
    square = sp.csr_array((some.data, places, some.indptr), (count, core + len(beyond)))
    square.resize(square.shape[1], square.shape[1])
    return square, count, beyond


def on_views(
    function: Callable[[Views, Any], Result], take: Callable[[np.ndarray], Views], task: tuple[np.ndarray, Any]
) -> Result:
    return function(take(task[0]), task[1])
