"""A graph through the first stages alone, for what times or tests a single later part."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.generated import SmallGraph
from gclr.io.arrays import named
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.readers.graph_tables import graph_tables
from gclr.io.readers.reading import Reading
from gclr.io.scratch import ScratchFolder
from gclr.pipeline.engines import cache_folder
from gclr.settings import ColumnSettings
from gclr.stages.clean import clean, find_boilerplate
from gclr.stages.features import make_features
from gclr.stages.read import read_graph
from gclr.stages.runner import Stages
from gclr.stages.views import ShardedViews, sample_views, smooth
from gclr.views.views import GraphViews


@dataclass(frozen=True)
class Loaded(SmallGraph):
    """A graph as the stages read it, put back into the order of its input."""

    sharded: Graph
    stages: Stages
    by_id: Exchange
    nodes: np.ndarray  # the number of each row
    scratch: ScratchFolder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.sharded, name)


def load_graph(source: Any, edges: Any = None, reading: Reading | None = None, **columns: Any) -> Loaded:
    chosen, scratch = ColumnSettings(**columns), ScratchFolder()
    stages, reading = Stages(scratch.path), reading or Reading(chosen.encoding)
    graph, by_id = read_graph(stages, graph_tables(source, edges, chosen, cache_folder(None), reading), reading)
    graph = clean(stages, graph, find_boilerplate(stages, graph))
    nodes = np.argsort(graph.column("row", np.arange(len(graph))))
    labels: Any = named(graph.column("label", nodes), graph.label_names).to_pylist() if graph.label_names else None
    whole = (
        graph.ids(nodes),
        graph.nodes.take(nodes, "text")["text"].to_pylist(),
        graph.adjacency(nodes)[:, nodes],
        labels,
    )
    return Loaded(*whole, graph, stages, by_id, nodes, scratch)


def sharded_views(loaded: Loaded, link_weight: float | None = None) -> ShardedViews:
    """From its embeddings, or else by TF-IDF."""
    vectors = loaded.sharded.nodes if loaded.embedding_width else None
    featuriser, features, _ = make_features(loaded.stages, loaded.sharded, vectors, with_words=vectors is None)
    shards = smooth(loaded.stages, loaded.sharded, featuriser, features, with_links=link_weight != 0)
    return sample_views(loaded.stages, shards, link_weight, is_whole=True)


def views_of(graph: SmallGraph, link_weight: float | None = None) -> GraphViews:
    """In the order of the graph's rows."""
    loaded = load_graph(*graph.tables())
    sample, nodes = sharded_views(loaded, link_weight).sample, loaded.nodes
    links = {name: getattr(sample, name)[nodes][:, nodes].sorted_indices() for name in ("links", "blended")}
    return replace(GraphViews.unlinked(sample.take(nodes)), **links)
