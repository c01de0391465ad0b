"""Rows of text cells, as CSV and spreadsheets hold them, into a table."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from gclr.io.readers.columns import Column

ROWS_PER_BATCH = 4096
ROWS_TO_THE_HEADER = 30

Row = Sequence[str]


def header_place(rows: Sequence[Row], columns: Sequence[Column]) -> int | None:
    """Our columns tell the header from a title above it. One name is too little to pass over a row as full."""
    fullest = 0
    for place, row in enumerate(rows):
        found = [column for column in columns if column.places_in(row)]
        has_required = all(column in found for column in columns if column.required)
        if found and has_required and (len(found) > 1 or fullest < max(filled_cells(row), 2)):
            return place
        fullest = max(fullest, filled_cells(row))
    return None


def likeliest_header(rows: Sequence[Row]) -> int:
    """Of a table that lacks our columns, so that the error can say which it has."""
    return max(range(len(rows)), key=lambda place: min(filled_cells(rows[place]), 2), default=0)


def filled_cells(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def as_batches(header: Row, rows: Iterable[Row]) -> Iterator[pa.Table]:
    """The first has no rows, so that even an empty table shows its columns."""
    names, waiting = [name.strip() for name in header], iter(rows)
    yield pa.table([pa.array([], pa.string())] * len(names), names=names)
    # Flat, since thousands of live rows would keep the garbage collector busy.
    while cells := list(itertools.chain.from_iterable(itertools.islice(waiting, ROWS_PER_BATCH))):
        yield pa.table([pa.array(cells[at :: len(names)], pa.string()) for at in range(len(names))], names=names)
