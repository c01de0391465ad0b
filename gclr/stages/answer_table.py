"""Answers from a table, people's or an earlier model's, joined to the shards and consulted in place of the LLM."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from gclr.codebook import spoken
from gclr.errors import GclrError
from gclr.evidence.table import NO_ANSWER
from gclr.io.arrays import array
from gclr.io.caches import content_key
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.readers.columns import Column, pick_columns, text_column
from gclr.io.readers.graph_tables import MOST_ROWS, Table
from gclr.io.readers.labels import meant_labels, places_among, trimmed, value_counts
from gclr.io.readers.pieces import pieces_of
from gclr.io.readers.reading import Reading
from gclr.io.shards import Shards
from gclr.settings import InMemory
from gclr.stages.link import nodes_of
from gclr.stages.number import mixed
from gclr.stages.read import names_and_places, source_key
from gclr.stages.runner import Stages
from gclr.stages.scan import Report, in_files, scan, send_by_id

_COLUMNS = (Column("id", ("id",)), Column("label", ("label",)))
_BY_ID = pa.schema({"id": pa.large_string(), "label": pa.large_string()})
_BY_SHARD = pa.schema({"node": pa.int32(), "label": pa.int32()})


@dataclass(frozen=True)
class AnswerTable:
    labels: Shards  # `label`: each node's place among the names, or NO_ANSWER
    names: Sequence[str]
    sizes: np.ndarray  # the nodes that have each
    digest: str = ""
    unknown_ids: int = 0


def read_answer_table(
    stages: Stages, source: str | InMemory, graph: Graph, by_id: Exchange, reading: Reading
) -> AnswerTable:
    """Rows without a label are passed over."""
    table = Table("answers", pieces_of(source, "answers", reading), _COLUMNS, MOST_ROWS["edges"])
    stages = stages.within(f"answers-{source_key(table.pieces, reading.encoding, reading.class_names)}")
    rows = stages.exchange("by-id", by_id.partition_count, _BY_ID)
    by_shard = stages.exchange("by-shard", len(graph.sharding), _BY_SHARD)
    labels = stages.shards("labels", graph.sharding)
    scanned = scan(stages, table, partial(_send, rows), reading)
    counts = sum((Counter(report["labels"]) for report in scanned), Counter[str]())
    names, places = names_and_places(meant_labels(counts, "answers", reading))
    join = partial(_join, str(source), names, places, by_id, rows.filled(), by_shard, labels)
    unknown = stages.run("join the answers", join, range(by_id.partition_count))
    written = stages.run("write the answers", partial(_write, by_shard.filled(), labels), graph.sharding)
    stages.drop(rows, by_shard)
    sizes = np.zeros(len(names), int)
    for report in written:
        sizes[report["labels"]] += np.array(report["sizes"], int)
    if not sizes.any():
        raise GclrError(f"No row of {source} has both a label and the id of a node, such as {graph.ids([0])[0]!r}.")
    digest = content_key(names, sum(report["digest"] for report in written) % 2**64)
    return AnswerTable(labels, names, sizes, digest, sum(unknown))


def _send(rows: Exchange, number: int, batches: Iterator[pa.Table]) -> Report:
    counts: Counter[str] = Counter()
    picked = (pick_columns(batch, "answers", _COLUMNS) for batch in batches)
    typed = (pa.table([text_column(each, "id"), trimmed(each, "label")], schema=_BY_ID) for each in picked)
    for name, table in in_files(number, typed):
        counts += value_counts(table["label"])
        send_by_id(rows, name, table.set_column(0, "id", table["id"].fill_null("")).drop_null(), "id")
    return {"labels": counts}


def _join(
    source: str,
    names: Sequence[str],
    places: Mapping[str, int],
    by_id: Exchange,
    rows: Exchange,
    by_shard: Exchange,
    shards: Shards,
    partition: int,
) -> int:
    """Returns the answers about unknown ids."""
    table = rows.read(partition)
    nodes, labels = nodes_of(table["id"], by_id.read(partition)), places_among(table["label"], places)
    used = np.flatnonzero((nodes >= 0) & (nodes < shards.sharding.node_count) & (labels >= 0))  # not an earlier run's
    used = used[np.lexsort((labels[used], nodes[used]))]
    is_repeat = np.diff(nodes[used], prepend=-1) == 0
    for at in np.flatnonzero(is_repeat & (np.diff(labels[used], prepend=-1) != 0)):
        if spoken(one := names[labels[used[at - 1]]]) != spoken(other := names[labels[used[at]]]):
            raise GclrError(f"{source} gives id {table['id'][used[at]].as_py()!r} two labels: {one!r} and {other!r}.")
    used = used[~is_repeat]
    answers = pa.table({"node": nodes[used], "label": labels[used]})
    by_shard.write(partition, answers, nodes[used] // shards.sharding.shard_nodes)
    return int(((nodes < 0) & (labels >= 0)).sum())


def _write(by_shard: Exchange, shards: Shards, shard: int) -> Report:
    answers, nodes = by_shard.read(shard), shards.sharding.nodes(shard)
    labels = np.full(len(nodes), NO_ANSWER, np.int32)
    labels[array(answers, "node") - nodes[0]] = array(answers, "label")
    shards.write(shard, {"label": labels})
    present, sizes = np.unique(array(answers, "label"), return_counts=True)
    return {"labels": present, "sizes": sizes, "digest": mixed(nodes, labels).sum()}
