"""A table as pieces that can be read independently: files, row groups of Parquet, or some documents of a folder."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from glob import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from gclr.errors import GclrError
from gclr.io.readers.columns import Column, pick_columns
from gclr.io.readers.database import database
from gclr.io.readers.delimited import delimited_batches
from gclr.io.readers.files import (
    DOCUMENTS,
    SECOND_CHOICES,
    WHOLE_TABLES,
    files_below,
    format_of,
    holds_documents,
    matching_files,
    names_files,
    note_unread,
)
from gclr.io.readers.grid import ROWS_PER_BATCH, as_batches
from gclr.io.readers.reading import COMPRESSIONS, Reading, open_text
from gclr.io.readers.tables import as_table, joined
from gclr.io.readers.workbook import workbook_batches
from gclr.io.storage import for_each, local_copy, reading
from gclr.settings import InMemory
from gclr.settings.locations import Location, absolute, locate

_JSON_FORMATS = (".jsonl", ".ndjson", ".json")
# Left to itself, DuckDB makes a column of any folder named like label=v2, even above the table.
_JSON = "FROM read_json($file, sample_size = -1, maximum_depth = 1, records = true, hive_partitioning = false)"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PIECE_BYTES, _PIECE_ROWS, _BATCH_BYTES = 2**26, 2**21, 2**24
_BYTES_PER_CELL, _COMPRESSION = 10, 5  # to guess the size of a file that does not state it


@dataclass(frozen=True)
class Piece:
    source: Any  # a file, a folder of documents, or an Arrow table
    byte_count: int  # uncompressed, perhaps by guess
    rows: int | None = None  # if they are known without reading them
    changed: float = 0  # when
    members: Sequence[Any] = ()  # row groups, or documents
    partitions: dict[str, str] = field(default_factory=dict)  # by folders that are named like label=a

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.source, pa.Table)

    @property
    def first_file(self) -> Location:
        return self.members[0] if self.members and not isinstance(self.members[0], int) else self.source

    def likely_rows(self, usual_cells: int) -> int:
        return self.byte_count // (usual_cells * _BYTES_PER_CELL) if self.rows is None else self.rows

    def batches(self, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
        """The first may have no rows, so that even an empty file shows its columns."""
        with _naming(self.source):
            for batch in self._batches(
                [each for each in columns if not each.places_in(list(self.partitions))], reading
            ):
                for name in self.partitions.keys() - set(batch.column_names):
                    value = None if self.partitions[name] == _NO_PARTITION else unquote(self.partitions[name])
                    batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
                yield from _in_slices(batch)

    def _batches(self, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
        if self.is_in_memory:
            yield self.source
        elif self.first_file is not self.source:
            yield from _of_documents(self.source, self.members, reading)
        elif format_of(self.source) == ".parquet":
            yield from _of_parquet(
                self.source, self.members, min(_batch_rows(self.rows or 0, self.byte_count), _PIECE_ROWS)
            )
        else:
            with local_copy(self.source) as file:
                yield from _of_text(file, columns, reading)


def _batch_rows(rows: int, byte_count: int) -> int:
    return max(1, _BATCH_BYTES * rows // max(byte_count, 1))


def _in_slices(table: pa.Table) -> Iterator[pa.Table]:
    """A file's size says little of a column whose values repeat."""
    rows = _batch_rows(len(table), table.nbytes)
    return (table.slice(first, rows) for first in range(0, len(table), rows)) if len(table) else iter([table])


def pieces_of(source: Any, what: str, reading: Reading) -> list[Piece]:
    """`source` is a table in memory, or the names of files and folders, which may have a *."""
    if isinstance(source, InMemory) or not names_files(source):
        table = as_table(source.table if isinstance(source, InMemory) else source, what)
        return [Piece(table, table.nbytes, len(table))]
    names = source if isinstance(source, list | tuple) else [source]
    return [piece for name in names for path in matching_files(locate(name)) for piece in _of_path(path, reading)]


def read_columns(source: str | Location | InMemory, what: str, columns: Sequence[Column], reading: Reading) -> pa.Table:
    """Of a table that is small enough to hold whole."""
    batches = (batch for piece in pieces_of(source, what, reading) for batch in piece.batches(columns, reading))
    if not (parts := [pick_columns(batch, what, columns) for batch in batches]):
        raise GclrError(f"{source} is empty.")
    return joined(parts, what)


def _of_path(path: Location, reading: Reading) -> Iterator[Piece]:
    reading.used.add(str(absolute(path)))
    path = path.absolute()  # workers have other working folders
    if not path.is_dir():
        yield from _of_file(path, {})
        return
    files: list[Any] = list(files_below(path))
    formats = DOCUMENTS if holds_documents(files) else WHOLE_TABLES
    if not (parts := [file for file in files if format_of(file) in formats]):
        raise GclrError(f"{path.name} holds no table, and no documents that end in .txt or .md.")
    note_unread([file for file in files if format_of(file) not in formats], path.name, reading)
    if formats == WHOLE_TABLES:
        for file in parts:
            folders = file.parts[len(path.parts) : -1]
            yield from _of_file(file, dict(name.split("=", 1) for name in folders if "=" in name))
        return
    for first in range(0, len(parts), ROWS_PER_BATCH):
        with _naming(path):
            facts = for_each(lambda file: file.stat(), some := parts[first : first + ROWS_PER_BATCH])
        yield Piece(path, sum(each.st_size for each in facts), len(some), max(each.st_mtime for each in facts), some)


def _of_file(file: Location, partitions: dict[str, str]) -> Iterator[Piece]:
    if (ending := format_of(file)) not in (*WHOLE_TABLES, *SECOND_CHOICES):
        raise GclrError(f"Cannot read {file.name}: save it as one of {', '.join(WHOLE_TABLES)}.")
    with _naming(file):
        facts = file.stat()
        if ending != ".parquet":
            is_packed = file.suffix.lower() in (*COMPRESSIONS, ".xlsx")
            yield Piece(file, facts.st_size * _COMPRESSION**is_packed, None, facts.st_mtime, (), partitions)
            return
        with reading(file, in_place=False) as source:
            metadata = pq.ParquetFile(source).metadata
    members, size, rows = [], 0, 0
    for number in range(metadata.num_row_groups):
        members.append(number)
        size, rows = size + metadata.row_group(number).total_byte_size, rows + metadata.row_group(number).num_rows
        if (size >= _PIECE_BYTES or rows >= _PIECE_ROWS) and number < metadata.num_row_groups - 1:
            yield Piece(file, size, rows, facts.st_mtime, members, partitions)
            members, size, rows = [], 0, 0
    yield Piece(file, size, rows, facts.st_mtime, members, partitions)


def _of_parquet(file: Location, row_groups: Sequence[int], batch_rows: int) -> Iterator[pa.Table]:
    with reading(file, in_place=False) as source:
        opened = pq.ParquetFile(source, buffer_size=_BATCH_BYTES, pre_buffer=False)
        batches = opened.iter_batches(min(batch_rows, 16 * ROWS_PER_BATCH), row_groups) if row_groups else ()
        for table in itertools.chain([opened.schema_arrow.empty_table()], map(pa.table, batches)):
            yield pa.table(list(map(_plain, table.columns)), names=table.column_names)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """DuckDB knows how a UUID and the like are written out."""
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_string_view(column.type):
        with database() as connection:
            return connection.from_arrow(pa.table({"cells": column})).to_arrow_table()["cells"]
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _of_text(file: Path, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
    if (ending := format_of(file)) not in _JSON_FORMATS:
        yield from (workbook_batches if ending == ".xlsx" else delimited_batches)(file, columns, reading)
    elif file.stat().st_size:  # Spark leaves an empty file of an empty partition
        with database() as connection:
            rows = connection.sql(_JSON, params={"file": escape(str(file.resolve()))})
            with rows.select(*map(_from_json, rows.columns)).to_arrow_reader(ROWS_PER_BATCH) as reader:
                yield from itertools.chain([reader.schema.empty_table()], map(pa.table, reader))


def _of_documents(folder: Location, files: Sequence[Location], reading: Reading) -> Iterator[pa.Table]:
    """A document's id is its path in the folder."""

    def row(file: Location) -> list[str]:
        with local_copy(file) as copy, open_text(copy, reading.encoding_of(copy)) as text:
            name = "/".join(file.parts[len(folder.parts) :]).encode(errors="backslashreplace").decode()
            return [name, text.read().replace("\r\n", "\n")]

    yield from as_batches(["id", "text"], for_each(row, files))


def _from_json(name: str) -> duckdb.Expression:
    """JSON values as text, so that numbers keep their digits."""
    column = '"' + name.replace('"', '""') + '"'
    return duckdb.SQLExpression(f"to_json({column}) ->> '$'").alias(name)


@contextmanager
def _naming(source: Any) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, pa.ArrowInvalid) as error:
        # DuckDB's diagnosis, without its advice on options that our users cannot set.
        diagnosis = str(error).split("Possible")[0].split("LINE ")[0].split("Try auto")[0]
        raise GclrError(f"Cannot read {source}: {' '.join(diagnosis.split())[:300]}") from error
