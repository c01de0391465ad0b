"""Read one table, from a file or from memory, as Arrow."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from gclr.errors import GclrError, first_line
from gclr.storage import Location, arrow_path, files_in, local_copy

# CSV cells are never typed or unquoted by guesswork: ids such as 007 and NA, and texts that start with # or ', survive.
_CSV = (
    "read_csv(?, header = true, all_varchar = true, quote = '\"', escape = '\"', comment = '', "
    "max_line_size = 16000000)"
)
_JSON_LINES = "read_json(?, format = 'newline_delimited', sample_size = -1, maximum_depth = 1, records = true)"
_READERS = {".parquet": "read_parquet(?)", ".csv": _CSV, ".tsv": _CSV, ".jsonl": _JSON_LINES, ".ndjson": _JSON_LINES}
_COMPRESSIONS = (".gz", ".zst")
_ROWS_PER_BATCH = 4096


def find_table(folder: Location, name: str) -> Location | None:
    """The file `name.*` of a readable format in this folder."""
    files = [path for path in files_in(folder, "") if path.name.lower().startswith(f"{name}.")]
    readable = [path for path in files if _format(path) in _READERS]
    if len(readable) > 1:
        names = " and ".join(path.name for path in readable)
        raise GclrError(f"{folder} holds {names}; keep one {name} table there.")
    # An unreadable one is returned so that reading it fails: silently going on without the edges would be worse.
    return next(iter(readable or files), None)


def read_table(path: Location) -> pa.Table:
    with _opened(path) as rows:
        return rows.to_arrow_table()


def read_batches(path: Location) -> Iterator[pa.Table]:
    """The table piece by piece. The first piece has no rows, so that even an empty table shows its columns."""
    with _opened(path) as rows, rows.to_arrow_reader(_ROWS_PER_BATCH) as reader:
        yield reader.schema.empty_table()
        for batch in reader:
            yield pa.table(batch)


def stated_rows(path: Location) -> int:
    """Parquet says how many rows it has, without their being read. Of any other file this is 0."""
    if _format(path) != ".parquet":
        return 0
    files, name = arrow_path(path)
    try:
        return pyarrow.dataset.dataset(name, filesystem=files, exclude_invalid_files=True).count_rows()
    except (OSError, pa.ArrowException) as error:
        raise GclrError(f"Cannot read {path}: {first_line(error)}") from error


@contextmanager
def _opened(path: Location) -> Iterator[duckdb.DuckDBPyRelation]:
    if not path.exists():
        raise GclrError(f"{path} does not exist.")
    reader = _READERS.get(_format(path))
    if reader is None:
        raise GclrError(f"Cannot read {path}: save it as one of {', '.join(_READERS)}.")
    try:
        with local_copy(path) as file, duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
            pattern = glob.escape(str(file.resolve())) + ("/**/*.parquet" if file.is_dir() else "")
            rows = database.sql(f"FROM {reader}", params=[pattern])
            columns = map(_from_json, rows.columns) if reader == _JSON_LINES else ["*"]
            yield rows.select(*columns)
    except (duckdb.Error, OSError) as error:  # an error in the middle of a stream comes through Arrow
        raise GclrError(f"Cannot read {path}: {_cause(error)}") from error


def as_table(data: Any, what: str) -> pa.Table:
    """A data frame or the like, as an Arrow table."""
    try:
        return pa.table(data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise GclrError(f"Cannot read the {what} table: {first_line(error)}") from error


def pick_columns(table: pa.Table, what: str, required: Sequence[str], optional: Sequence[str] = ()) -> pa.Table:
    """The named columns, whatever their case, without the rows that are blank in all of them."""
    names = [name.strip().lower() for name in table.column_names]
    if len(names) == 1 and set(required) <= set(re.split(r'[,;\t"\s]+', names[0])):
        raise GclrError(f"The {what} table has a line with more or fewer cells than its header; fix or delete it.")
    for name in required:
        if name not in names:
            raise GclrError(f"The {what} table has no column '{name}'; it has {', '.join(table.column_names)}.")
    picked = pa.table({name: table.column(names.index(name)) for name in (*required, *optional) if name in names})
    filled = pc.is_valid(picked.column(0))
    for column in picked.columns[1:]:
        filled = pc.or_(filled, pc.is_valid(column))
    return picked.filter(filled)


def text_column(table: pa.Table, name: str) -> pa.ChunkedArray:
    try:
        return table[name].cast(pa.large_string())
    except pa.ArrowException as error:
        raise GclrError(f"The column '{name}' must hold text, not {table[name].type}.") from error


def label_column(table: pa.Table, name: str = "label") -> list[str | None]:
    """Labels without stray spaces; a blank one is no label."""
    return [label or None for label in pc.utf8_trim_whitespace(text_column(table, name)).to_pylist()]


def _format(location: Location) -> str:
    path = Path(location.name)
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def _from_json(name: str) -> duckdb.Expression:
    """JSON values as text, so that numbers keep their digits; only the embedding is numeric."""
    column = '"' + name.replace('"', '""') + '"'
    value = f"CAST({column} AS FLOAT[])" if name.strip().lower() == "embedding" else f"{column} ->> '$'"
    return duckdb.SQLExpression(value).alias(name)


def _cause(error: Exception) -> str:
    """DuckDB's diagnosis, without its advice on options that our users cannot set."""
    diagnosis = str(error).split("Possible")[0].split("The search space")[0].split("LINE ")[0]
    return " ".join(line for line in diagnosis.splitlines() if line and not line.startswith("Original Line"))[:300]
