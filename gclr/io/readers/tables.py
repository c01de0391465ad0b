"""Read one table, from files or from memory, as Arrow."""

import itertools
from collections.abc import Iterator, Sequence
from glob import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from gclr.errors import GclrError, first_line
from gclr.io.readers.columns import Column, pick_columns
from gclr.io.readers.delimited import delimited_batches
from gclr.io.readers.files import (
    DOCUMENTS,
    SECOND_CHOICES,
    TABLES,
    files_below,
    format_of,
    holds_documents,
    note_unread,
)
from gclr.io.readers.grid import ROWS_PER_BATCH, as_batches
from gclr.io.readers.reading import Reading, open_text
from gclr.io.readers.workbook import workbook_batches
from gclr.io.storage import Location, absolute, arrow_path, local_copy, locate
from gclr.settings import InMemory

# Left to itself, DuckDB makes a column of any folder named like label=v2, even above the table.
_PARQUET = "read_parquet($file, hive_partitioning = false)"
_JSON = "read_json($file, sample_size = -1, maximum_depth = 1, records = true, hive_partitioning = false)"
_QUERIES = {".parquet": _PARQUET, ".jsonl": _JSON, ".ndjson": _JSON, ".json": _JSON}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_columns(source: str | Location | InMemory, what: str, columns: Sequence[Column], reading: Reading) -> pa.Table:
    """Of a table that is small enough to hold whole."""
    if isinstance(source, InMemory):
        return pick_columns(as_table(source.table, what), what, columns)
    if not (parts := [pick_columns(part, what, columns) for part in read_batches(locate(source), columns, reading)]):
        raise GclrError(f"{source} is empty.")
    return joined(parts, what)


def read_batches(path: Location, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
    """A file or a folder, piece by piece. A file's first piece has no rows, so that even an empty one shows columns."""
    if not path.exists():
        raise GclrError(f"{path} does not exist.")
    reading.used.add(str(absolute(path)))
    try:
        with local_copy(path) as copy:
            if not copy.is_dir():
                yield from _of_file(copy, columns, reading)
            else:
                yield from (
                    _of_documents(copy, reading) if holds_documents(copy) else _of_parts(copy, columns, reading)
                )
    except (duckdb.Error, OSError) as error:  # an error in the middle of a stream comes through Arrow
        raise GclrError(f"Cannot read {path}: {_cause(error)}") from error


def stated_rows(path: Location) -> int:
    """Parquet says how many rows it has, without their being read. Of any other file this is 0."""
    if format_of(path) != ".parquet" and not path.is_dir():
        return 0
    files, name = arrow_path(path)
    try:
        return pyarrow.dataset.dataset(name, filesystem=files, exclude_invalid_files=True).count_rows()
    except (OSError, pa.ArrowException) as error:
        raise GclrError(f"Cannot read {path}: {first_line(error)}") from error


def as_table(data: Any, what: str) -> pa.Table:
    """A data frame or the like, as an Arrow table."""
    try:
        if isinstance(data, pd.DataFrame):  # Arrow takes neither numbers beside text, nor those of 20 digits
            loose = [
                name
                for name, cells in data.items()
                if cells.dtype == object and not cells.map(pd.api.types.is_list_like).any()
            ]
            data = data.astype(dict.fromkeys(loose, "string"))
        return pa.table(data)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise GclrError(f"Cannot read the {what} table: {first_line(error)}") from error


def joined(parts: Sequence[pa.Table], what: str) -> pa.Table:
    """A column that some of them lack is empty there."""
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise GclrError(f"The files of the {what} table do not fit together: {first_line(error)}") from error


def _of_file(file: Path, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
    if _QUERIES.get(ending := format_of(file)) == _JSON and not file.stat().st_size:
        return iter(())  # as Spark leaves of an empty partition
    if ending in _QUERIES:
        return _queried(file, _QUERIES[ending])
    if ending in (*TABLES, *SECOND_CHOICES):
        return (workbook_batches if ending == ".xlsx" else delimited_batches)(file, columns, reading)
    raise GclrError(f"Cannot read {file.name}: save it as one of {', '.join((*TABLES, '.xlsx'))}.")


def _of_parts(folder: Path, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
    """Each in its own format. A folder inside that is named like label=a gives a column."""
    files: list[Any] = list(files_below(folder))
    if not (parts := [file for file in files if format_of(file) in (*TABLES, ".xlsx")]):
        raise GclrError(f"{folder.name} holds no table, and no documents that end in .txt or .md.")
    note_unread(sorted(set(files) - set(parts)), folder.name, reading)
    for file in parts:
        partitions = dict(name.split("=", 1) for name in file.relative_to(folder).parent.parts if "=" in name)
        for batch in _of_file(file, [each for each in columns if not each.places_in(list(partitions))], reading):
            for name in partitions.keys() - set(batch.column_names):
                value = None if partitions[name] == _NO_PARTITION else unquote(partitions[name])
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
            yield batch


def _of_documents(folder: Path, reading: Reading) -> Iterator[pa.Table]:
    """A document's id is its path in the folder."""
    files: list[Any] = list(files_below(folder))
    note_unread([file for file in files if format_of(file) not in DOCUMENTS], folder.name, reading)

    def row(file: Path) -> list[str]:
        with open_text(file, reading.encoding_of(file)) as text:
            name = file.relative_to(folder).as_posix().encode(errors="backslashreplace").decode()
            return [name, text.read().replace("\r\n", "\n")]

    return as_batches(["id", "text"], (row(file) for file in files if format_of(file) in DOCUMENTS))


def _queried(file: Path, query: str) -> Iterator[pa.Table]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
        rows = database.sql(f"FROM {query}", params={"file": escape(str(file.resolve()))})
        rows = rows.select(*map(_from_json, rows.columns)) if query == _JSON else rows
        with rows.to_arrow_reader(ROWS_PER_BATCH) as reader:
            yield from itertools.chain([reader.schema.empty_table()], map(pa.table, reader))


def _from_json(name: str) -> duckdb.Expression:
    """JSON values as text, so that numbers keep their digits."""
    column = '"' + name.replace('"', '""') + '"'
    return duckdb.SQLExpression(f"to_json({column}) ->> '$'").alias(name)


def _cause(error: Exception) -> str:
    """DuckDB's diagnosis, without its advice on options that our users cannot set."""
    diagnosis = str(error).split("Possible")[0].split("LINE ")[0].split("Try auto")[0]
    return " ".join(diagnosis.split())[:300]
