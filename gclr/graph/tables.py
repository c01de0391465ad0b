"""Read one table, from a file or from memory, as Arrow."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError, first_line

# CSV cells are never typed or unquoted by guesswork: ids such as 007 and NA, and texts that start with # or ', survive.
_CSV = (
    "read_csv(?, header = true, all_varchar = true, quote = '\"', escape = '\"', comment = '', "
    "max_line_size = 16000000)"
)
_JSON_LINES = "read_json(?, format = 'newline_delimited', sample_size = -1, maximum_depth = 1, records = true)"
_READERS = {".parquet": "read_parquet(?)", ".csv": _CSV, ".tsv": _CSV, ".jsonl": _JSON_LINES, ".ndjson": _JSON_LINES}
_COMPRESSIONS = (".gz", ".zst")


def find_table(folder: Path, name: str) -> Path | None:
    """The file `name.*` of a readable format in this folder."""
    files = [path for path in sorted(folder.iterdir()) if path.name.lower().startswith(f"{name}.")]
    readable = [path for path in files if _format(path) in _READERS]
    if len(readable) > 1:
        names = " and ".join(path.name for path in readable)
        raise GclrError(f"{folder} holds {names}; keep one {name} table there.")
    # An unreadable one is returned so that reading it fails: silently going on without the edges would be worse.
    return next(iter(readable or files), None)


def read_table(path: Path) -> pa.Table:
    if not path.exists():
        raise GclrError(f"{path} does not exist.")
    reader = _READERS.get(_format(path))
    if reader is None:
        raise GclrError(f"Cannot read {path}: save it as one of {', '.join(_READERS)}.")
    pattern = glob.escape(str(path.resolve())) + ("/**/*.parquet" if path.is_dir() else "")
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            rows = database.sql(f"FROM {reader}", params=[pattern])
            columns = map(_from_json, rows.columns) if reader == _JSON_LINES else ["*"]
            return rows.select(*columns).to_arrow_table()
    except duckdb.Error as error:
        raise GclrError(f"Cannot read {path}: {_cause(error)}") from error


def as_table(data: Any, what: str) -> pa.Table:
    """A path, a data frame or an Arrow table, as an Arrow table."""
    if isinstance(data, str | Path):
        return read_table(Path(data).expanduser())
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


def _format(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def _from_json(name: str) -> duckdb.Expression:
    """JSON values as text, so that numbers keep their digits; only the embedding is numeric."""
    column = '"' + name.replace('"', '""') + '"'
    value = f"CAST({column} AS FLOAT[])" if name.strip().lower() == "embedding" else f"{column} ->> '$'"
    return duckdb.SQLExpression(value).alias(name)


def _cause(error: duckdb.Error) -> str:
    """DuckDB's diagnosis, without its advice on options that our users cannot set."""
    diagnosis = str(error).split("Possible")[0].split("The search space")[0].split("LINE ")[0]
    return " ".join(line for line in diagnosis.splitlines() if line and not line.startswith("Original Line"))[:300]
