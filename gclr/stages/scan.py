"""The first stage: read each piece of the user's tables once, check it, and send its rows to their partitions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.io.arrays import array
from gclr.io.exchange import Exchange
from gclr.io.readers.columns import id_partitions, pick_columns
from gclr.io.readers.graph_tables import Table, lacks_ids, long_hashes, node_rows
from gclr.io.readers.labels import value_counts
from gclr.io.readers.links import nested_edges, typed_edges, written_lists
from gclr.io.readers.pieces import Piece
from gclr.io.readers.reading import Reading
from gclr.stages.executor import Needs
from gclr.stages.runner import Stages

_TEXT = pa.large_string()
SCANNED_NODES = pa.schema(
    {
        **{"key": pa.uint64(), "piece": pa.int32(), "row": pa.int64()},  # the row within the piece
        **dict.fromkeys(("id", "text", "label", "split", "by"), _TEXT),
        **{"has_text": pa.bool_(), "text_hash": pa.uint32(), "content": pa.uint64()},
        "embedding": pa.large_list(pa.float32()),
    }
)
_FILE_BYTES = 2**26
Report = dict[str, Any]


def scan(
    stages: Stages, table: Table, send: Callable[[int, Iterator[pa.Table]], Report], reading: Reading
) -> list[Report]:
    """What `send` reports of each piece's number and batches."""
    if any(piece.is_in_memory for piece in table.pieces):
        stages = replace(stages, executor=None)
    scanner = _Scanner(replace(table, pieces=()), send, reading.encoding)
    files = [piece.first_file for piece in (*table.pieces[:1], *table.pieces[-1:]) if not piece.is_in_memory]
    reports = stages.run(f"scan the {table.what}", scanner, enumerate(table.pieces), Needs(files))
    for report in reports:
        for kind, message in report["assumed"].items():
            reading.assumed(message, kind)
    table.check(sum(report["scanned"] for report in reports))
    return reports


@dataclass(frozen=True)
class _Scanner:
    table: Table
    send: Callable[[int, Iterator[pa.Table]], Report]
    encoding: str | None

    def __call__(self, task: tuple[int, Piece]) -> Report:
        (number, piece), reading, rows = task, Reading(self.encoding), 0

        def counted() -> Iterator[pa.Table]:
            nonlocal rows
            for batch in piece.batches(self.table.columns, reading):
                rows = self.table.check(rows + len(batch))
                yield batch

        report = self.send(number, counted())
        return report | {"scanned": rows, "assumed": reading.said}


def in_files(number: int, tables: Iterable[pa.Table]) -> Iterator[tuple[str, pa.Table]]:
    """Batches joined to the size of a file, with its name."""
    waiting: list[pa.Table] = []
    files, size = 0, 0
    for table in tables:
        waiting, size = [*waiting, table], size + table.nbytes
        if size >= _FILE_BYTES:
            yield f"{number}-{files}", pa.concat_tables(waiting)
            waiting, files, size = [], files + 1, 0
    if waiting:
        yield f"{number}-{files}", pa.concat_tables(waiting)


def send_by_id(exchange: Exchange, name: object, table: pa.Table, column: str) -> None:
    exchange.write(name, table, id_partitions(table[column], exchange.partition_count))


def send_by_key(exchange: Exchange, name: object, table: pa.Table) -> np.ndarray:
    """Partitions are ranges of keys, so their number cannot change the nodes' order."""
    top = array(table, "key") >> np.uint64(32)
    return exchange.write(name, table, (top * np.uint64(exchange.partition_count) >> np.uint64(32)).astype(np.int64))


@dataclass(frozen=True)
class SendEdges:
    columns: Sequence[Any]
    by_source: Exchange

    def __call__(self, number: int, batches: Iterator[pa.Table]) -> Report:
        edges = (typed_edges(pick_columns(batch, "edges", self.columns)) for batch in batches if len(batch))
        first = None
        for name, table in in_files(number, edges):
            first = first or table[:1].to_pylist()
            send_by_id(self.by_source, name, table, "src")
        return {"first_edges": first or []}


@dataclass(frozen=True)
class SendNodes:
    columns: Sequence[Any]
    by_key: Exchange
    edges_by_source: Exchange
    lists_by_cell: Exchange

    def __call__(self, number: int, batches: Iterator[pa.Table]) -> Report:
        report: Report = {"rows": 0, "bytes": 0, "numbered": [], "widths": [], "blank_id": None, "first_id": []}
        report |= {"label": Counter(), "split": Counter(), "has_links": False, "first_edges": []}

        def rows() -> Iterator[pa.Table]:
            for batch in batches:
                report["numbered"] = sorted({*report["numbered"], lacks_ids(batch, self.columns)})
                table = node_rows(batch, self.columns)
                report["has_links"] |= "links" in table.column_names
                if len(table):
                    yield table

        for name, table in in_files(number, rows()):
            self._note(table, report)
            keys, is_blank = array(table, "content").copy(), ~array(table, "has_text")
            if table["embedding"].null_count and not any(report["numbered"]):  # or they would all share a partition
                keys[is_blank] = long_hashes([str(each).encode() for each in table["id"].filter(is_blank).to_pylist()])
            places = {"key": keys, "piece": np.full(len(table), number), "row": report["rows"] + np.arange(len(table))}
            send_by_key(self.by_key, name, pa.table(places | dict(zip(table.column_names, table.columns, strict=True))))
            report["rows"] += len(table)
            for column in (each for each in table.column_names if each.startswith("links")):
                is_nested = pa.types.is_nested(table[column].type)
                edges = (nested_edges if is_nested else written_lists)(table["id"].fill_null(""), table[column])
                exchange, end = (self.edges_by_source, "src") if is_nested else (self.lists_by_cell, "dst")
                send_by_id(exchange, f"listed-{name}-{column}", edges, end)
                report["first_edges"] = report["first_edges"] or edges[:1].to_pylist()
        return report

    def _note(self, table: pa.Table, report: Report) -> None:
        blank = pc.index(pc.equal(table["id"].fill_null(""), ""), True).as_py()
        if report["blank_id"] is None and blank >= 0:
            report["blank_id"] = report["rows"] + blank
        report["first_id"] = report["first_id"] or table["id"][:1].to_pylist()
        widths = pc.unique(pc.list_value_length(table["embedding"]).fill_null(0)).to_pylist()
        report["widths"], report["bytes"] = sorted({*report["widths"], *widths}), report["bytes"] + table.nbytes
        for name in ("label", "split"):
            report[name] += value_counts(table[name])
