"""CSV and TSV. No cell is typed by guesswork: ids such as 007 and NA, and texts that start with # or ', survive."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from gclr.errors import GclrError
from gclr.io.readers.columns import Column
from gclr.io.readers.grid import ROWS_TO_THE_HEADER, Row, as_batches, filled_cells, header_place, likeliest_header
from gclr.io.readers.reading import Reading, open_text

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # in a table of one column, commas are text
_LONGEST_CELL = 16_000_000
# A real text seldom has a tab on each of its lines, but now and then just the right number of commas.
_ROWS_IN_ONE_CELL = {"\t": 1, _NO_SEPARATOR: float("inf")}
_USUAL_ROWS_IN_ONE_CELL = 5


@dataclass(frozen=True)
class _Layout:
    file: Path
    encoding: str
    separator: str
    header: Row
    header_end: int  # in lines
    is_spaced: bool  # after each separator
    quoting: Any = csv.QUOTE_MINIMAL

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        with open_text(self.file, self.encoding) as text:
            yield itertools.islice(text, self.header_end, None)

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines, delimiter=self.separator, quoting=self.quoting, skipinitialspace=self.is_spaced, strict=True
        )

    def fits(self, row: Row) -> bool:
        return len(row) == len(self.header) or (
            len(row) > len(self.header) and not filled_cells(row[len(self.header) :])
        )


def delimited_batches(file: Path, columns: Sequence[Column], reading: Reading) -> Iterator[pa.Table]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    layout = _layout(file, reading.encoding_of(file), columns)
    if _quotes_are_text(layout):
        reading.assumed(f"Each line of {file.name} is one row, so its quotation marks were read as text.")
        layout = replace(layout, quoting=csv.QUOTE_NONE)
    return as_batches(layout.header, _rows(layout, columns, reading))


def _layout(file: Path, encoding: str, columns: Sequence[Column]) -> _Layout:
    with open_text(file, encoding) as text:
        top = list(itertools.islice(text, ROWS_TO_THE_HEADER))
    found = []
    for separator in _SEPARATORS:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        rows, ends = zip(*[(row, reader.line_num) for row in reader] or [([], 0)], strict=True)
        place = header_place(rows, columns)
        header, end = (each[likeliest_header(rows) if place is None else place] for each in (rows, ends))
        is_spaced = len(header) > 1 and top[end - 1].count(f"{separator} ") >= len(header) - 1
        layout = _Layout(file, encoding, separator if len(header) > 1 else _NO_SEPARATOR, header, end, is_spaced)
        found.append(((place is not None, len(header) > 1, -end, len(header)), layout))
    return max(found, key=lambda each: each[0])[1]


def _quotes_are_text(layout: _Layout) -> bool:
    """Whether each line is a row as it stands, and reading quotes as such would break rows or swallow them."""
    with open_text(layout.file, layout.encoding) as text:
        if not any('"' in block for block in iter(lambda: text.read(2**20), "")):
            return False
    with layout.lines() as lines:
        if not all(layout.fits(line.split(layout.separator)) for line in lines if line.strip()):
            return False
    rows = 0
    with layout.lines() as lines:
        reader = layout.reader(line for line in lines if line.strip())
        try:
            for rows, row in enumerate(reader, 1):  # noqa: B007
                if not layout.fits(row):
                    return True
        except csv.Error:
            return True
    return reader.line_num - rows >= _ROWS_IN_ONE_CELL.get(layout.separator, _USUAL_ROWS_IN_ONE_CELL)


def _rows(layout: _Layout, columns: Sequence[Column], reading: Reading) -> Iterator[Row]:
    """Some spreadsheets leave out the empty cells at the end of a row."""
    name, width, last_line = layout.file.name, len(layout.header), 0
    needed = max((place for each in columns if each.required for place in each.places_in(layout.header)), default=0)
    with layout.lines() as lines:
        reader = layout.reader(lines)
        try:
            for row in reader:
                if len(row) == width and (row[0].strip() or filled_cells(row) or row == [""]):
                    yield row
                elif filled_cells(row):
                    number = layout.header_end + last_line + 1
                    line = f"Line {number:,} of {name} has {len(row)} cells, and its header {width}"
                    if len(row) <= needed or (len(row) > width and not layout.fits(row)):
                        raise GclrError(f"{line}. A text with a separator or a line break must be in quotation marks.")
                    if len(row) < width:
                        reading.assumed(f"{line}. In all such lines the last cells were taken as empty.", name)
                    yield [*row, *[""] * width][:width]
                last_line = reader.line_num
        except csv.Error as error:
            raise GclrError(
                f"Line {layout.header_end + last_line + 1:,} of {name} opens a quotation that does not end with its "
                f"cell ({error}). Inside a quoted text, a quotation mark is written twice."
            ) from None
