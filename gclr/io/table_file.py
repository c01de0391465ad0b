"""A new file of rows, in the format that its name ends in."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError
from gclr.io.arrays import with_columns
from gclr.io.parquet_rows import write_parquet
from gclr.io.scratch import ScratchFolder
from gclr.io.spreadsheet import csv_bytes, write_workbook
from gclr.io.storage import check_new_file, write_new_file
from gclr.settings.locations import locate


def check_table_file(out: str | Path, overwrite: bool) -> None:
    if not locate(out).name.lower().endswith((".parquet", ".csv", ".xlsx")):
        raise GclrError(f"{out} must end in .parquet, .csv or .xlsx.")
    check_new_file(out, overwrite)


def write_table_file(out: str | Path, tables: Iterable[pa.Table], overwrite: bool, marks_utf8: bool = False) -> None:
    """Excel needs the mark to read a CSV file rightly, and some programs trip over it."""
    name = locate(out).name.lower()
    with ScratchFolder() as scratch:
        with (scratch / "rows").open("wb") as file:
            if name.endswith(".parquet"):
                write_parquet(file, map(_with_distinct_names, tables))
            elif name.endswith(".xlsx"):
                write_workbook(file, map(_frame, tables))
            else:
                file.write("\ufeff".encode() * marks_utf8)
                file.writelines(csv_bytes(_frame(each), header=not at) for at, each in enumerate(tables))
        write_new_file(out, scratch / "rows", overwrite)


def rounded(table: pa.Table) -> pa.Table:
    """Our own numbers, for a person to read."""
    own = [name for name in ("confidence", "novelty") if name in table.column_names]
    return with_columns(table, {name: pc.round(table[name], 5) for name in own})


def _with_distinct_names(table: pa.Table) -> pa.Table:
    """A repeat is numbered, as pandas numbers it."""
    names = table.column_names
    return table.rename_columns(
        [f"{name}.{seen}" if (seen := names[:at].count(name)) else name for at, name in enumerate(names)]
    )


def _frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers stay so beside gaps, and columns may share a name."""
    columns = [pd.Series(column.to_pylist(), dtype=object) for column in table.columns]
    return pd.concat(columns, axis=1, keys=table.column_names)
