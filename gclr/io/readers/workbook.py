"""Excel's .xlsx files. The table is on the first sheet that has our columns."""

import datetime
import itertools
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from gclr.errors import GclrError, first_line
from gclr.io.readers.columns import Column
from gclr.io.readers.grid import ROWS_TO_THE_HEADER, Row, as_batches, header_place, likeliest_header
from gclr.io.readers.reading import Reading
from gclr.io.spreadsheet import CLASSES_SHEET


def workbook_batches(file: Path, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            tops = {sheet.title: list(itertools.islice(_rows(sheet), ROWS_TO_THE_HEADER)) for sheet in book.worksheets}
            tops = {title: rows for title, rows in tops.items() if rows} or {book.worksheets[0].title: [[]]}
            places = {title: header_place(rows, columns) for title, rows in tops.items()}
            title = min(tops, key=lambda each: places[each] is None)
            if others := [repr(each) for each in tops if each not in (title, CLASSES_SHEET)]:
                reading.assumed(f"Of {file.name}, the sheet {title!r} was read, and not {', '.join(others)}.")
            place = likeliest_header(tops[title]) if places[title] is None else places[title] or 0
            header, below = tops[title][place], itertools.islice(_rows(book[title]), place + 1, None)
            batches = as_batches(header, ([*row, *[""] * len(header)][: len(header)] for row in below))
            if reading.keeps_cell_types:
                texts = {at for each in columns if each.name.startswith("text") for at in each.places_in(header)}
                yield _typed(pa.concat_tables(batches), list(_cells(book[title]))[place + 1 :], texts)
            else:
                yield from batches
    except (zipfile.BadZipFile, ParseError, LookupError, ValueError) as error:
        raise GclrError(f"Cannot read {file.name} as a workbook: {first_line(error)}") from error


def _rows(sheet: Any) -> Iterator[Row]:
    return (list(map(_as_text, row)) for row in _cells(sheet))


def _cells(sheet: Any) -> Iterator[Sequence[Any]]:
    """Of the rows that are not blank."""
    sheet.reset_dimensions()  # some writers state them wrongly, and the rows beyond would be lost
    return (row for row in sheet.iter_rows(values_only=True) if any(_as_text(cell).strip() for cell in row))


def _typed(table: pa.Table, rows: Sequence[Sequence[Any]], texts: Collection[int]) -> pa.Table:
    """A column whose cells are all numbers, all dates or the like gets that type."""
    for at in set(range(table.num_columns)) - set(texts):
        cells = [row[at] if at < len(row) else None for row in rows]
        kinds = {float if type(cell) is int else type(cell) for cell in cells if cell is not None}
        if kinds == {datetime.datetime} and all(cell is None or cell.time() == datetime.time() for cell in cells):
            cells = [cell and cell.date() for cell in cells]
        if len(kinds) == 1 and kinds != {str}:
            with suppress(pa.ArrowException, OverflowError):
                table = table.set_column(at, table.column_names[at], pa.array(cells))
    return table


def _as_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else unescape(str(cell))
