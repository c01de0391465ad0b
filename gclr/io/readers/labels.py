"""Labels and classes, as tables hold them."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.codebook import Codebook, read_codebook, spoken
from gclr.io.readers.columns import MISSING, WHOLE_NUMBER, Column, text_column
from gclr.io.readers.files import WHOLE_TABLES, format_of
from gclr.io.readers.pieces import read_columns
from gclr.io.readers.reading import Reading
from gclr.settings import InMemory
from gclr.settings.locations import locate

_CLASS_COLUMNS = (
    Column("name", ("name", "label", "class", "category")),
    Column("description", ("description", "definition"), required=False),
    Column("parent", ("parent",), required=False),
)


def trimmed_column(table: pa.Table, name: str) -> list[str | None]:
    return trimmed(table, name).to_pylist()


def trimmed(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Without stray spaces. A blank cell is null, and so are all of a column that is not there."""
    if name not in table.column_names:
        return pa.chunked_array([pa.nulls(len(table), pa.large_string())])
    cells = pc.utf8_trim_whitespace(text_column(table, name))
    return pc.if_else(pc.equal(cells, ""), None, cells)


def value_counts(cells: pa.ChunkedArray) -> Counter[str]:
    return Counter({each["values"]: each["counts"] for each in cells.drop_null().value_counts().to_pylist()})


def places_among(cells: pa.ChunkedArray, places: Mapping[str, int]) -> np.ndarray:
    """-1 for a cell that is not among them."""
    found = pc.index_in(cells, pa.array(places, cells.type)).fill_null(-1).to_numpy()
    return np.array([*places.values(), -1], np.int32)[found]


def label_column(table: pa.Table, what: str, reading: Reading) -> list[str | None]:
    labels = trimmed_column(table, "label")
    meant = meant_labels(Counter(filter(None, labels)), what, reading)
    return [meant[label] if label else None for label in labels]


def meant_labels(counts: Mapping[str, int], what: str, reading: Reading) -> dict[str, str | None]:
    """NA and the like mean no label, and 1.0 means 1, unless the codebook has a class of that very name."""
    known = set(map(spoken, reading.class_names))
    numbers = Counter(map(_number, reading.class_names))
    spellings = {_number(name): name for name in reading.class_names if numbers[_number(name)] == 1}
    meant: dict[str, str | None] = {label: label for label in counts}
    for label, count in counts.items():
        rows = f"{label!r} ({count:,} {'rows' if count > 1 else 'row'} of the {what} table)"
        if label.lower() in MISSING and spoken(label) in known:
            reading.assumed(f"The label {rows} is a class of the codebook, and was taken as that.")
        elif label.lower() in MISSING:
            reading.assumed(f"The label {rows} was taken as missing. If it is a class, put it in a codebook.")
            meant[label] = None
        elif spoken(label) not in known:
            meant[label] = spellings.get(number := _number(label), number if number in counts else label)
    return meant


def load_codebook(source: str | list[Any] | InMemory, reading: Reading) -> Codebook:
    """From YAML, a list of classes, or a table with a row for each."""
    if isinstance(source, list) or (isinstance(source, str) and format_of(locate(source)) not in WHOLE_TABLES):
        return read_codebook(source)
    table = read_columns(source, "codebook", _CLASS_COLUMNS, reading)
    columns = {name: trimmed_column(table, name) for name in table.column_names}
    rows = [{name: cells[row] or "" for name, cells in columns.items()} for row in range(len(table))]
    return read_codebook(rows, origin=str(source))


def _number(label: str) -> str:
    return re.sub(WHOLE_NUMBER, r"\1", label)
