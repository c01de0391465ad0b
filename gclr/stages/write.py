"""Write what a run keeps of each node: its trace and its vectors by shard, and its assignment in the input's order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.asking.questions import NOTES
from gclr.asking.replies import Parts
from gclr.io.arrays import array, lists_of, named, places_in
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.node_files import OPENING_CHARACTERS, TRACE_ROWS_PER_GROUP, NodeFiles
from gclr.io.parquet_rows import write_parquet
from gclr.io.shards import Shards
from gclr.io.storage import writing
from gclr.settings.locations import Location
from gclr.stages.executor import Needs
from gclr.stages.runner import Stages
from gclr.stages.views import ViewShards
from gclr.views.keywords import keyword_source


@dataclass(frozen=True)
class Layout:
    """Which of the predictions' columns go where."""

    assigned: Sequence[str]
    traced: Sequence[str]
    names: Mapping[str, Sequence[str]]  # for each column whose numbers stand for names
    notes: Parts = field(default_factory=Parts)  # the replies, if the model wrote anything beside its scores
    parents: Mapping[str, str] = field(default_factory=dict)  # of each class, if there are levels

    def assignments(self, graph: Graph, predictions: Shards, nodes: np.ndarray) -> pa.Table:
        table, ids = predictions.take(nodes), graph.nodes.take(nodes, "id")["id"].cast(pa.string())
        columns = {
            name: named(table[name], self.names[name]) if name in self.names else table[name] for name in self.assigned
        }
        if "labels" in table.column_names:
            columns["labels"] = lists_of(array(table, "labels"), self.names["label"])
        return with_parents(pa.table({"id": ids, **columns}), self.parents)

    def trace(self, graph: Graph, shard: int, table: pa.Table) -> pa.Table:
        """Nodes are referred to by their number, which is their place in the trace, and classes by theirs."""
        nodes = graph.sharding.nodes(shard)
        own, wanted = graph.nodes.read(shard, "id", "row", "text", "by"), [n for n in self.traced if n in NOTES.names]
        notes = self.notes.read(*wanted, first=nodes[0], last=nodes[-1])
        places = places_in(array(notes, "node"), nodes)
        notes = notes.take(pa.array(places, mask=places < 0))
        opening = pc.utf8_slice_codeunits(own["text"], 0, OPENING_CHARACTERS).cast(pa.string())
        read = pa.array((keyword_source(text, OPENING_CHARACTERS) for text in graph.stream(nodes)), pa.string())
        return pa.table(
            {
                "id": own["id"].cast(pa.string()),
                "row": own["row"],
                "text": opening,
                "read": pc.if_else(pc.equal(read, opening), None, read),
                **{name: graph.links.read(shard, name)[name] for name in ("neighbours", "hubs")},
                "by": own["by"].cast(pa.string()),
                **{name: table[name] for name in ("candidates", "probabilities")},
                **{name: (notes if name in wanted else table)[name] for name in self.traced},
            }
        )


def with_parents(assignments: pa.Table, parents: Mapping[str, str]) -> pa.Table:
    """With a column `parent` that fits the labels, or with none if there are no `parents`."""
    assignments = assignments.drop_columns([name for name in assignments.column_names if name == "parent"])
    if not parents:
        return assignments
    labels = assignments["label"].cast(pa.string())
    above = pa.array(parents.values(), pa.string()).take(pc.index_in(labels, pa.array(parents, pa.string())))
    return assignments.append_column("parent", pc.coalesce(above, labels))


@dataclass(frozen=True)
class WriteNodeFiles:
    views: ViewShards
    predictions: Shards
    layout: Layout
    files: NodeFiles

    def __call__(self, shard: int) -> None:
        table = self.predictions.read(shard)
        with writing(self.files.trace.files[shard]) as sink:
            write_parquet(sink, [self.layout.trace(self.views.graph, shard, table)], TRACE_ROWS_PER_GROUP)
        kept = self.views.kept(self.predictions.sharding.nodes(shard))
        self.files.vectors.write(shard, kept.append_column("points", table["points"]))


def in_input_order(stages: Stages, graph: Graph, rows_of: Callable[[np.ndarray], pa.Table], *files: Location) -> Shards:
    """What `rows_of` gives for all nodes, in shards that are runs of the input's rows. It may read these `files`."""
    schema = rows_of(np.array([], int)).schema.append(pa.field("row", pa.int32()))
    by_row, ordered = stages.exchange("by-row", len(graph.sharding), schema), stages.shards("ordered", graph.sharding)
    stages.run("send the rows", partial(_send, graph, rows_of, by_row), graph.sharding, Needs(files))
    stages.run("order the rows", partial(_order, by_row.filled(), ordered), graph.sharding)
    stages.drop(by_row)
    return ordered


def tables_in(shards: Shards) -> Iterator[pa.Table]:
    return map(shards.read, shards.sharding)


def _send(graph: Graph, rows_of: Callable[[np.ndarray], pa.Table], by_row: Exchange, shard: int) -> None:
    rows, table = array(graph.nodes.read(shard, "row"), "row"), rows_of(graph.sharding.nodes(shard))
    by_row.write(shard, table.append_column("row", pa.array(rows)), rows // graph.sharding.shard_nodes)


def _order(by_row: Exchange, ordered: Shards, shard: int) -> None:
    ordered.write(shard, by_row.read(shard).sort_by("row").drop_columns("row"))
