"""The pieces of a graph's two tables, and their rows under our names and types."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError, first_line
from gclr.io.readers.columns import Column, pick_columns, text_column
from gclr.io.readers.files import names_files
from gclr.io.readers.labels import trimmed
from gclr.io.readers.objects import node_table
from gclr.io.readers.pieces import Piece, pieces_of
from gclr.io.readers.reading import Reading
from gclr.io.readers.sources import find_tables, note_unread_beside
from gclr.settings import NO_COLUMN, ColumnSettings
from gclr.settings.locations import Location

MOST_ROWS = {"nodes": 100_000_000, "edges": 2_000_000_000}
EMBEDDING_PROBLEM = "The column 'embedding' must hold a list of finite numbers, of one length, in every row"
_USUAL_CELLS = {"nodes": 20, "edges": 2}  # of ten bytes, in a row
EVERY_ROW = Column("id", ("\0row",))  # for rows without ids, under a name that no table has


@dataclass(frozen=True)
class Table:
    what: str
    pieces: Sequence[Piece]
    columns: Sequence[Column]
    most_rows: int

    @property
    def likely_rows(self) -> int:
        return sum(piece.likely_rows(_USUAL_CELLS.get(self.what, 2)) for piece in self.pieces)

    def check(self, rows: int) -> int:
        if rows > self.most_rows:
            raise GclrError(f"The {self.what} table has {rows:,} rows or more; gclr takes up to {self.most_rows:,}.")
        return rows


@dataclass(frozen=True)
class GraphTables:
    nodes: Table
    edges: Table
    chosen: ColumnSettings
    id_dtype: str | None

    @property
    def pieces(self) -> list[Piece]:
        return [*self.nodes.pieces, *self.edges.pieces]


def graph_tables(source: Any, edges: Any, chosen: ColumnSettings, cache: Location, reading: Reading) -> GraphTables:
    """`source` is anything that docs/data.md lists. `edges` take the place of any that it has.

    No row is read yet, but Parquet that is too long is refused.
    """
    nodes, own_edges = find_tables(source, cache, reading)
    edges, id_dtype = own_edges if edges is None else edges, None
    node_columns = _node_columns(chosen, edges is not None)
    if not names_files(nodes):
        nodes = node_table(nodes, chosen.id_column is None)
        id_types = [nodes.column(at).type for at in node_columns[0].places_in(nodes.column_names)]
        id_dtype = next((str(each) for each in id_types if pa.types.is_integer(each)), None)
    tables = [
        Table(what, [] if given is None else pieces_of(given, what, reading), columns, MOST_ROWS[what])
        for what, given, columns in (("nodes", nodes, node_columns), ("edges", edges, _edge_columns(chosen)))
    ]
    for table in tables:
        table.check(sum(piece.rows or 0 for piece in table.pieces))
    note_unread_beside(source, reading)
    return GraphTables(tables[0], tables[1], chosen, id_dtype)


def lacks_ids(batch: pa.Table, columns: Sequence[Column]) -> bool:
    return not columns[0].places_in(batch.column_names) and not columns[0].required


def node_rows(batch: pa.Table, columns: Sequence[Column]) -> pa.Table:
    """With any columns of links as they are. Where the table has no ids, they are null."""
    if is_numbered := lacks_ids(batch, columns):
        pick_columns(batch[:0], "nodes", columns)  # so that an error lists only the user's own
        batch = batch.append_column(EVERY_ROW.spellings[0], pa.repeat(0, len(batch)))
    picked = pick_columns(batch, "nodes", [EVERY_ROW, *columns[1:]] if is_numbered else columns)
    texts = joined_texts(picked)
    contents = encoded = [text.encode() for text in texts]
    vectors = pa.nulls(len(picked), pa.large_list(pa.float32()))
    if "embedding" in picked.column_names and len(picked):
        matrix = _embedding(picked["embedding"])
        contents = [text + row.tobytes() for text, row in zip(encoded, matrix, strict=True)]
        vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]).cast(vectors.type)
    own = {
        "id": pa.nulls(len(picked), pa.large_string()) if is_numbered else text_column(picked, "id"),
        "text": pa.array(texts, pa.large_string()),
        "label": trimmed(picked, "label"),
        "split": trimmed(picked, "split"),
        "by": trimmed(picked if _is_flat(picked, "by") else picked.select([]), "by"),
        "has_text": pa.array([bool(text) and not text.isspace() for text in texts], pa.bool_()),
        "text_hash": np.array(list(map(zlib.crc32, encoded)), np.uint32),
        "content": long_hashes(contents),
        "embedding": vectors,
    }
    return pa.table(own | {name: picked[name] for name in picked.column_names if name.startswith("links")})


def joined_texts(picked: pa.Table) -> list[str]:
    pieces = [text_column(picked, name).to_pylist() for name in picked.column_names if name.startswith("text")]
    return ["\n".join(filter(None, row)) for row in zip(*pieces, strict=True)]


def _is_flat(table: pa.Table, name: str) -> bool:
    return name in table.column_names and not pa.types.is_nested(table[name].type)


def long_hashes(contents: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(each, digest_size=8).digest() for each in contents), "<u8")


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
        Column("by", ("date", "time"), False, may_repeat=True)
        if chosen.by is None
        else Column.of("by", chosen.by, "--by", required=False),
    ]


def _edge_columns(chosen: ColumnSettings) -> list[Column]:
    return [
        Column.of("src", chosen.source_column, "--source-column", "source"),
        Column.of("dst", chosen.target_column, "--target-column", "target"),
        Column.of("weight", chosen.weight_column, "--weight-column", required=False),
    ]


def _embedding(column: pa.ChunkedArray) -> np.ndarray:
    try:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.split_pattern_regex(pc.utf8_trim(column, "[] \n"), r"[,\s]+")
        width = len(column[0].as_py() or [])
        values = pc.list_flatten(column.cast(pa.list_(pa.float32(), width))).to_numpy()
        matrix = values.reshape(len(column), width)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise GclrError(f"{EMBEDDING_PROBLEM}: {first_line(error)}") from error
    if width == 0 or not np.isfinite(matrix).all():
        raise GclrError(f"{EMBEDDING_PROBLEM}.")
    return matrix
