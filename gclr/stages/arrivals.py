"""The documents that an update adds or changes, as a graph of their own, and then in shards with the run's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gclr.io.arrays import array, conformed, places_in, sparse, table_of, with_columns
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.node_files import TRACE_ROWS_PER_GROUP, NodeFiles
from gclr.io.parquet_rows import ParquetRows, write_parquet
from gclr.io.shards import Sharding, Shards, in_order
from gclr.io.storage import writing
from gclr.stages.kept import Vectors
from gclr.stages.runner import Stages

LINKS_BACK = pa.schema({"node": pa.int32(), "other": pa.int32()})


@dataclass(frozen=True)
class Arrivals:
    """A few numbers for each. A changed document takes the node and the row of its former self, and the others follow
    the run's.
    """

    read: np.ndarray  # their nodes in the graph that was read, in order
    nodes: np.ndarray  # in the updated run
    rows: np.ndarray
    heirs_of: np.ndarray  # the run's row whose label it takes, or -1
    old_count: int
    changed_count: int
    first_id: int | None  # if the documents' ids are only their rows, those of the updated run go on from here

    @property
    def is_changed(self) -> np.ndarray:
        return self.nodes < self.old_count

    @property
    def total(self) -> int:
        return self.old_count + int((~self.is_changed).sum())


def rows_of(
    stages: Stages, name: str, source: Shards, nodes: np.ndarray, change: Callable[..., pa.Table] | None = None
) -> Shards:
    """`change` gets each shard's rows, and their places among the `nodes`."""
    shards = stages.shards(name, Sharding(len(nodes), source.sharding.shard_nodes))
    stages.within(name).run("set the new apart", partial(_copy, source, nodes, change, shards), shards.sharding)
    return shards


def graph_of(stages: Stages, graph: Graph, arrivals: Arrivals, same: np.ndarray, kept: sp.csr_array) -> Graph:
    """`same` is the run's node for each of the graph's others. A link to one of those leads to that.

    `kept` are links to the run's nodes that the arrivals have anyway.
    """
    count = len(arrivals.read)
    targets = np.append(count + same, count + np.arange(graph.outsiders))
    targets[arrivals.read] = np.arange(count)
    nodes = rows_of(stages, "nodes", graph.nodes, arrivals.read, partial(_placed, arrivals))
    links = rows_of(stages, "links", graph.links, arrivals.read, partial(_relinked, targets, kept))
    return replace(graph, nodes=nodes, links=links)


def _copy(
    source: Shards, nodes: np.ndarray, change: Callable[..., pa.Table] | None, target: Shards, shard: int
) -> None:
    rows = source.take(nodes[places := target.sharding.nodes(shard)])
    target.write(shard, change(rows, places) if change else rows)


def _placed(arrivals: Arrivals, rows: pa.Table, places: np.ndarray) -> pa.Table:
    columns = {"row": arrivals.rows[places].astype(np.int32)}
    if arrivals.first_id is not None:
        columns["id"] = pa.array(arrivals.first_id + array(rows, "row").astype(np.int64)).cast(pa.large_string())
    return with_columns(rows, columns)


def _relinked(targets: np.ndarray, kept: sp.csr_array, rows: pa.Table, places: np.ndarray) -> pa.Table:
    links = renumbered(sparse(rows, "neighbours", len(targets)), targets, width := sum(kept.shape))
    had = renumbered(kept[places], np.arange(kept.shape[0], width), width)
    return with_columns(rows, {"neighbours": links.maximum(had)})


def renumbered(links: sp.csr_array, targets: np.ndarray, width: int) -> sp.csr_array:
    links = sp.csr_array((links.data, targets[links.indices], links.indptr), (links.shape[0], width))
    links.sum_duplicates()
    return links


@dataclass(frozen=True)
class WriteTogether:
    """A shard of the updated run. `new_trace` and `links_back` have its numbers already."""

    arrivals: Arrivals
    old_trace: ParquetRows
    old_beliefs: ParquetRows
    new_trace: Shards
    links_back: Exchange
    vectors: Vectors  # of the arrivals, and then of the run's nodes
    schema: pa.Schema
    files: NodeFiles

    def __call__(self, shard: int) -> None:
        nodes, order = self.files.vectors.sharding.nodes(shard), np.argsort(self.arrivals.nodes)
        arrival = np.append(order, -1)[places_in(self.arrivals.nodes[order], nodes)]
        is_new, earlier = arrival >= 0, nodes[nodes < self.arrivals.old_count]
        old = with_columns(self.old_trace.take(earlier), self.old_beliefs.take(earlier, "candidates", "probabilities"))
        old = old if "row" in old.column_names else old.append_column("row", pa.array(earlier))
        parts = ((old.filter(~is_new[: len(old)]), ~is_new), (self.new_trace.take(arrival[is_new]), is_new))
        trace = in_order([(conformed(part, self.schema), np.flatnonzero(own)) for part, own in parts])
        with writing(self.files.trace.files[shard]) as sink:
            linked = conformed(with_columns(trace, self._links(shard, trace, old)), self.schema)
            write_parquet(sink, [linked], TRACE_ROWS_PER_GROUP)
        self.files.vectors.write(shard, self.vectors.take(np.where(is_new, arrival, len(order) + nodes)))

    def _links(self, shard: int, trace: pa.Table, old: pa.Table) -> pa.Table:
        """A changed document keeps those that it had."""
        back, sharding = self.links_back.read(shard), self.files.vectors.sharding
        own, former = (sparse(each, "neighbours", sharding.node_count) for each in (trace, old))
        former.resize(own.shape)
        ends = (array(back, "node") - sharding.nodes(shard)[0], array(back, "other"))
        return table_of({"neighbours": own + former + sp.csr_array((np.ones(len(back)), ends), own.shape)})
