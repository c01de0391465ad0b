"""Read one table, from files or from memory, as Arrow."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from gclr.errors import GclrError, first_line
from gclr.graph.columns import Column
from gclr.storage import Location, arrow_path, files_in, local_copy

# CSV cells are never typed or unquoted by guesswork: ids such as 007 and NA, and texts that start with # or ', survive.
_CSV = (
    "read_csv($files, header = true, all_varchar = true, quote = '\"', escape = '\"', comment = '', "
    "max_line_size = 16000000, hive_partitioning = $partitioned{})"
)
_JSON = (
    "read_json($files, format = '{}', sample_size = -1, maximum_depth = 1, records = true, "
    "hive_partitioning = $partitioned)"
)
_JSON_LINES = _JSON.format("newline_delimited")
_READERS = {
    ".parquet": "read_parquet($files, hive_partitioning = $partitioned)",
    ".csv": _CSV,
    ".tsv": _CSV,
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
}
_SECOND_CHOICES = {".txt": _CSV, ".json": _JSON.format("auto")}  # beside a table, such a file is more likely a note
_COMPRESSIONS = (".gz", ".zst")
_LINES_ABOVE_HEADER = 10
_ROWS_PER_BATCH = 4096


def find_table(folder: Location, name: str) -> list[Location]:
    """The file or folder `name.*`, the folder `name`, or numbered files such as `name-01.csv`."""
    entries = files_in(folder, "")
    named = [path for path in entries if path.name.lower().startswith(f"{name}.")]
    readable = [path for path in named if _format(path) in _READERS]
    numbered = [path for path in entries if re.match(rf"{name}[-_.]?(part[-_]?)?\d+(-of-\d+)?\.", path.name.lower())]
    if len(readable) > 1 and not set(readable) <= set(numbered):
        raise GclrError(f"{folder} holds {' and '.join(path.name for path in readable)}; keep one {name} table there.")
    # An unreadable one is returned so that reading it fails: silently going on without the edges would be worse.
    return (
        readable or numbered or [path for path in entries if path.name.lower() == name and path.is_dir()] or named[:1]
    )


def matching_files(pattern: Location) -> list[Location]:
    """The file or folder itself or, if its name has a * and there is none such, those that fit it."""
    if pattern.exists():
        return [pattern]
    if found := [path for path in files_in(pattern.parent, "") if fnmatch.fnmatchcase(path.name, pattern.name)]:
        return found
    raise GclrError(f"{pattern} does not exist.")


def read_table(path: Location, columns: Sequence[Column] = ()) -> pa.Table:
    with _opened(path, columns) as rows:
        return rows.to_arrow_table()


def read_batches(path: Location, columns: Sequence[Column]) -> Iterator[pa.Table]:
    """The table piece by piece. The first piece has no rows, so that even an empty table shows its columns."""
    with _opened(path, columns) as rows, rows.to_arrow_reader(_ROWS_PER_BATCH) as reader:
        yield reader.schema.empty_table()
        for batch in reader:
            yield pa.table(batch)


def stated_rows(path: Location) -> int:
    """Parquet says how many rows it has, without their being read. Of any other file this is 0."""
    if _format(path) != ".parquet" and not path.is_dir():
        return 0
    files, name = arrow_path(path)
    try:
        return pyarrow.dataset.dataset(name, filesystem=files, exclude_invalid_files=True).count_rows()
    except (OSError, pa.ArrowException) as error:
        raise GclrError(f"Cannot read {path}: {first_line(error)}") from error


def as_table(data: Any, what: str) -> pa.Table:
    """A data frame or the like, as an Arrow table."""
    if isinstance(data, pd.DataFrame):  # Arrow takes neither numbers beside text, nor those of 20 digits
        loose = [
            name
            for name, cells in data.items()
            if cells.dtype == object and not cells.map(pd.api.types.is_list_like).any()
        ]
        data = data.astype(dict.fromkeys(loose, "string"))
    try:
        return pa.table(data)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise GclrError(f"Cannot read the {what} table: {first_line(error)}") from error


@contextmanager
def _opened(path: Location, columns: Sequence[Column]) -> Iterator[duckdb.DuckDBPyRelation]:
    if not path.exists():
        raise GclrError(f"{path} does not exist.")
    try:
        with local_copy(path) as copy, duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
            files = _parts_in(copy) if copy.is_dir() else [copy]
            if (reader := (_READERS | _SECOND_CHOICES).get(_format(files[0]) if files else "")) is None:
                raise GclrError(f"Cannot read {path}: save it as one of {', '.join(_READERS)}.")
            # Left to itself, DuckDB makes a column of any folder named like label=v2, even above the table.
            partitioned = all("=" in str(file.relative_to(copy).parent) for file in files)
            source = {"files": [escape(str(file.resolve())) for file in files], "partitioned": partitioned}
            if reader == _CSV:
                yield _below_any_title(database, source, columns)
            else:
                rows = database.sql(f"FROM {reader}", params=source)
                yield rows.select(*map(_from_json, rows.columns)) if reader.startswith("read_json") else rows
    except (duckdb.Error, OSError) as error:  # an error in the middle of a stream comes through Arrow
        raise GclrError(f"Cannot read {path}: {_cause(error)}") from error


def _parts_in(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if _format(path) in _READERS and path.name[0] not in "._")
    parts = [path for path in files if _format(path) == ".parquet"] or files
    if len(formats := {_READERS[_format(path)] for path in parts}) > 1:
        raise GclrError(f"{folder.name} holds tables of {len(formats)} formats; keep one there.")
    return parts


def _below_any_title(database: Any, source: dict[str, Any], columns: Sequence[Column]) -> duckdb.DuckDBPyRelation:
    """DuckDB passes over a title, unless a spreadsheet padded it with empty cells. Then our columns tell the header."""

    def read(option: str) -> duckdb.DuckDBPyRelation:
        return database.sql(f"FROM {_CSV.format(option)}", params=source)

    def has_columns(rows: duckdb.DuckDBPyRelation) -> bool:
        return all(column.place_in(rows.columns) is not None for column in columns if column.required)

    as_found = read("")
    # From the bottom: told to skip too few blank lines, DuckDB finds the header and then reads it as a row too.
    for skip in () if has_columns(as_found) else range(_LINES_ABOVE_HEADER, 0, -1):
        with suppress(duckdb.Error):
            if has_columns(rows := read(f", skip = {skip}")):
                return rows
    return as_found


def _format(location: Location) -> str:
    path = Path(location.name)
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def _from_json(name: str) -> duckdb.Expression:
    """JSON values as text, so that numbers keep their digits."""
    column = '"' + name.replace('"', '""') + '"'
    return duckdb.SQLExpression(f"to_json({column}) ->> '$'").alias(name)


def _cause(error: Exception) -> str:
    """DuckDB's diagnosis, without its advice on options that our users cannot set."""
    if "detect the CSV parsing dialect" in str(error):
        return "its lines make no one table. Look for mixed line ends, a stray quote, or rows of uneven length."
    diagnosis = str(error).split("Possible")[0].split("The search space")[0].split("LINE ")[0].split("Try auto")[0]
    return " ".join(line for line in diagnosis.splitlines() if line and not line.startswith("Original Line"))[:300]
