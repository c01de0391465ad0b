"""CSV and Excel files in which no cell becomes a formula."""

import datetime
import io
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from gclr.codebook import Codebook
from gclr.errors import GclrError

CLASSES_SHEET = "Classes to choose from"
SEPARATOR = "|"  # of several labels in a cell
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")
_MOST_ROWS, _MOST_CHARACTERS, _EXACT_BELOW = 2**20 - 1, 2**15 - 1, 10**15  # Excel's
_FIRST_YEAR = 1900  # likewise
_WIDTHS = {"text": 90, "label": 28, "guess": 28, "runner_up": 28, "why": 26}


def csv_bytes(table: pd.DataFrame, encoding: str = "utf-8", header: bool = True) -> bytes:
    cells = np.frompyfunc(_in_csv, 1, 1)(table.to_numpy(object))  # pandas' own map would make floats of whole numbers
    frame = pd.DataFrame(cells, columns=list(map(_in_csv, table.columns)), dtype=object)
    return frame.to_csv(index=False, header=header).encode(encoding)


def as_written(cell: str) -> str:
    """A cell that came back from a spreadsheet, without the apostrophe that we put before it."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip(" ").startswith(_FORMULA_STARTS) else cell


def write_workbook(file: BinaryIO, tables: Iterable[pd.DataFrame], choices: Codebook | None = None) -> None:
    """The tables have the same columns. With `choices`, the column `label` gets a drop-down of those classes."""
    import xlsxwriter

    options = {"strings_to_formulas": False, "strings_to_urls": False, "remove_timezone": True, "use_zip64": True}
    with xlsxwriter.Workbook(file, options | {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        sheet, rows, header = book.add_worksheet("Documents"), 0, list[str]()
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        for kind in (datetime.datetime, pd.Timestamp):
            sheet.add_write_handler(kind, lambda own, *cell: own.write_datetime(*cell[:3], moment))
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell) if cell[2] else 0)  # {=…} too
        for table in tables:
            if not header:
                header = list(table.columns)
                for at, name in enumerate(header):
                    wrapped = book.add_format({"text_wrap": choices is not None, "valign": "top"})
                    sheet.set_column(at, at, _WIDTHS.get(name, 14), wrapped)
                sheet.write_row(0, 0, header, book.add_format({"bold": True}))
                sheet.freeze_panes(1, 0)
            if rows + len(table) > _MOST_ROWS:
                raise GclrError(f"An Excel sheet holds {_MOST_ROWS:,} rows. Write a .csv or .parquet file instead.")
            for cells in table.astype(object).itertuples(index=False):
                sheet.write_row(rows := rows + 1, 0, list(map(_in_workbook, cells)))
        sheet.autofilter(0, 0, rows, len(header) - 1)
        if choices is not None:
            _offer(book, sheet, header.index("label"), rows, choices)


def sheet_bytes(name: str, sheet: pd.DataFrame, choices: Codebook) -> bytes:
    """For a person to fill in. Without its byte-order mark, Excel would misread a CSV file."""
    if not name.lower().endswith(".xlsx"):
        return csv_bytes(sheet, "utf-8-sig")
    write_workbook(file := io.BytesIO(), [sheet], choices)
    return file.getvalue()


def _offer(book: Any, sheet: Any, column: int, rows: int, choices: Codebook) -> None:
    """Other text may be typed too: several labels, or a new class."""
    classes, entries = book.add_worksheet(CLASSES_SHEET), [(each.name, each.description) for each in choices.classes]
    classes.set_column(0, 0, _WIDTHS["label"])
    for row, entry in enumerate([*entries, *[("none", "It fits none of these.")] * (choices.other is None)]):
        for at, text in enumerate(entry):
            classes.write_string(row, at, text)
    listed = {"validate": "list", "source": f"='{CLASSES_SHEET}'!$A$1:$A${row + 1}", "show_error": False}
    sheet.data_validation(1, column, max(rows, 1), column, listed)


def _plain(value: Any) -> Any:
    if isinstance(value, dict | bytes):
        return str(value)
    if pd.api.types.is_list_like(value):
        return SEPARATOR.join(map(str, value))
    return None if pd.isna(value) else value


def _in_csv(value: Any) -> Any:
    is_formula = isinstance(value := _plain(value), str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula and not _NUMBER.fullmatch(value) else value


def _in_workbook(value: Any) -> Any:
    """A number that Excel would round, or a date that it cannot hold, is written as text."""
    if (value := _plain(value)) is None or isinstance(value, datetime.time):
        return value
    if isinstance(value, datetime.date) and value.year >= _FIRST_YEAR:
        return value
    if isinstance(value, int | float | Decimal) and -_EXACT_BELOW < value < _EXACT_BELOW:
        return value
    if len(text := str(value)) > _MOST_CHARACTERS:
        raise GclrError(
            f"An Excel cell holds {_MOST_CHARACTERS:,} characters, and the one that begins {text[:40]!r} has "
            f"{len(text):,}. Write a .csv or .parquet file instead."
        )
    return text
