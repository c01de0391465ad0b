"""Turn whatever the user passes as GRAPH into a checked `Graph`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.errors import GclrError, first_line
from gclr.io.graph import EdgeCounts, Graph
from gclr.io.readers.columns import Column, pick_columns, text_column
from gclr.io.readers.files import (
    matching_files,
    names_files,
)
from gclr.io.readers.grid import ROWS_PER_BATCH
from gclr.io.readers.labels import label_column, trimmed_column
from gclr.io.readers.links import link, listed_edges, typed_edges
from gclr.io.readers.objects import node_table
from gclr.io.readers.reading import Reading
from gclr.io.readers.sources import find_tables, note_unread_beside
from gclr.io.readers.tables import as_table, joined, read_batches, stated_rows
from gclr.io.storage import Location, locate
from gclr.io.texts import Texts
from gclr.settings import NO_COLUMN, ColumnSettings

MOST_ROWS = {"nodes": 5_000_000, "edges": 100_000_000}
_USUAL_COLUMNS = ColumnSettings()
_NUMBERS = Column("id", ("\0row",))  # for rows without ids, under a name that no table has


def load_graph(
    source: Any,
    edges: Any = None,
    *,
    cache: Location,
    columns: ColumnSettings = _USUAL_COLUMNS,
    reading: Reading | None = None,
) -> Graph:
    """`source` is anything that docs/data.md lists. `edges` take the place of any that it has."""
    reading = reading or Reading(columns.encoding)
    tables = read_tables(source, edges, columns, cache, reading)
    if len(tables.nodes) < 2:
        raise GclrError(f"The nodes table has {len(tables.nodes)} rows; gclr needs 2 or more.")
    return build_graph(tables, *link(tables.nodes["id"], tables.edges, columns.weight_column != NO_COLUMN), reading)


@dataclass(frozen=True)
class Tables:
    nodes: pa.Table  # without their text, which passes through on its way to disk
    texts: Texts
    edges: list[pa.Table]
    id_dtype: str | None


def read_tables(source: Any, edges: Any, chosen: ColumnSettings, cache: Location, reading: Reading) -> Tables:
    nodes, own_edges = find_tables(source, cache, reading)
    edges, is_in_memory = own_edges if edges is None else edges, not names_files(nodes)
    if is_in_memory:
        nodes = node_table(nodes, chosen.id_column is None)
    node_columns, edge_columns = _node_columns(chosen, edges is not None), _edge_columns(chosen)
    node_parts = _parts(nodes, "nodes", node_columns, reading)
    edge_parts = _parts(edges, "edges", edge_columns, reading)
    table, texts = _read_nodes(node_parts, node_columns, reading)
    links = [typed_edges(pick_columns(part, "edges", edge_columns)) for part in edge_parts if len(part)]
    links += [listed_edges(table["id"], table[name]) for name in table.column_names if name.startswith("links")]
    note_unread_beside(source, reading)
    id_types = [nodes.column(at).type for at in node_columns[0].places_in(nodes.column_names)] if is_in_memory else []
    id_dtype = next((str(each) for each in id_types if pa.types.is_integer(each)), None)
    return Tables(table, texts, links, id_dtype)


def build_graph(tables: Tables, adjacency: sp.csr_array, counts: EdgeCounts, reading: Reading) -> Graph:
    nodes = tables.nodes
    labels = label_column(nodes, "nodes", reading) if "label" in nodes.column_names else []
    splits = trimmed_column(nodes, "split") if "split" in nodes.column_names else []
    graph = Graph(
        ids=nodes["id"].to_pylist(),
        text=tables.texts,
        adjacency=adjacency,
        edge_counts=counts,
        given_labels=labels if any(labels) else None,
        embedding=_embedding(nodes["embedding"]) if "embedding" in nodes.column_names else None,
        given_splits=splits if any(splits) else None,
        id_dtype=tables.id_dtype,
    )
    pa.default_memory_pool().release_unused()
    return graph


def _read_nodes(parts: Iterable[pa.Table], columns: Sequence[Column], reading: Reading) -> tuple[pa.Table, Texts]:
    texts, rest, is_numbered = Texts(), [], set()
    for part in parts:
        is_numbered.add(lacks_ids := not columns[0].places_in(part.column_names) and not columns[0].required)
        if lacks_ids:
            pick_columns(part[:0], "nodes", columns)  # so that an error lists only the user's own
            part = part.append_column(_NUMBERS.spellings[0], pa.array(np.arange(len(texts), len(texts) + len(part))))
        picked = pick_columns(part, "nodes", [_NUMBERS, *columns[1:]] if lacks_ids else columns)
        names = picked.column_names
        pieces = [text_column(picked, name).to_pylist() for name in names if name.startswith("text")]
        texts.extend("\n".join(filter(None, row)) for row in zip(*pieces, strict=True))
        as_text = {name: text_column(picked, name) for name in ("id", "label", "split") if name in names}
        rest.append(
            pa.table(as_text | {name: picked[name] for name in names if name.startswith(("embedding", "links"))})
        )
    if not rest:
        raise GclrError("The nodes table is empty.")
    table = joined(rest, "nodes")
    if True in is_numbered:
        if False in is_numbered or "links" in table.column_names:
            need = "its links need" if "links" in table.column_names else "some of its files have"
            raise GclrError(f"The nodes table lacks a column 'id', which {need}. Name yours with --id-column.")
        reading.assumed(
            "The rows have no ids, so they are numbered from 0. To use a column of yours, give --id-column."
        )
    _check_ids(table["id"])
    return table, texts


def _node_columns(chosen: ColumnSettings, has_edges: bool) -> list[Column]:
    links = Column.of(
        "links", chosen.links_column or (NO_COLUMN if has_edges else None), "--links-column", required=False
    )
    return [
        Column.of("id", chosen.id_column, "--id-column", required=has_edges),
        *(
            Column(f"text {at}", (name,), option="--text-columns", may_repeat=True)
            for at, name in enumerate(chosen.text_columns or ["text"])
        ),
        Column.of("label", chosen.label_column, "--label-column", required=False),
        Column.of("embedding", chosen.embedding_column, "--set embedding_column", required=False),
        replace(links, may_repeat=True),
        Column("split", ("split",), required=False),
    ]


def _edge_columns(chosen: ColumnSettings) -> list[Column]:
    return [
        Column.of("src", chosen.source_column, "--source-column", "source"),
        Column.of("dst", chosen.target_column, "--target-column", "target"),
        Column.of("weight", chosen.weight_column, "--weight-column", required=False),
    ]


def _parts(source: Any, what: str, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
    """A table in pieces. One that is too long is refused as soon as that shows: Parquet at once."""

    def check(rows: int) -> int:
        if rows > MOST_ROWS[what]:
            raise GclrError(f"The {what} table has {rows:,} rows or more; gclr takes up to {MOST_ROWS[what]:,}.")
        return rows

    def counted(files: list[Location]) -> Iterator[pa.Table]:
        rows = 0
        for file in files:
            for part in read_batches(file, columns, reading):
                rows = check(rows + len(part))
                yield part

    if source is None:
        return iter(())
    if names_files(source):
        names = source if isinstance(source, list | tuple) else [source]
        files = [file for name in names for file in matching_files(locate(name))]
        check(sum(map(stated_rows, files)))
        return counted(files)
    table = as_table(source, what)
    return (table.slice(at, ROWS_PER_BATCH) for at in range(0, check(len(table)) + 1, ROWS_PER_BATCH))


def _check_ids(ids: pa.ChunkedArray) -> None:
    blank = pc.index(pc.equal(ids.fill_null(""), ""), True).as_py()
    if blank >= 0:
        raise GclrError(f"Row {blank + 1} of the nodes table has no id.")
    counts = ids.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        raise GclrError(f"The nodes table has duplicate ids ({len(repeated):,}), such as {repeated[0].as_py()!r}.")


def _embedding(column: pa.ChunkedArray) -> np.ndarray:
    problem = "The column 'embedding' must hold a list of finite numbers, of one length, in every row"
    try:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.split_pattern_regex(pc.utf8_trim(column, "[] \n"), r"[,\s]+")
        width = len(column[0].as_py() or [])
        values = pc.list_flatten(column.cast(pa.list_(pa.float32(), width))).to_numpy()
        matrix = values.reshape(len(column), width)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise GclrError(f"{problem}: {first_line(error)}") from error
    if width == 0 or not np.isfinite(matrix).all():
        raise GclrError(f"{problem}.")
    return matrix
