"""Labels and classes, as tables hold them."""

import re
from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gclr.codebook import Codebook, read_codebook, spoken
from gclr.io.readers.columns import MISSING, WHOLE_NUMBER, Column, text_column
from gclr.io.readers.files import TABLES, format_of
from gclr.io.readers.reading import Reading
from gclr.io.readers.tables import read_columns
from gclr.io.storage import locate
from gclr.settings import InMemory

_CLASS_COLUMNS = (
    Column("name", ("name", "label", "class", "category")),
    Column("description", ("description", "definition"), required=False),
)


def trimmed_column(table: pa.Table, name: str) -> list[str | None]:
    """Without stray spaces; a blank cell is None."""
    return [cell or None for cell in pc.utf8_trim_whitespace(text_column(table, name)).to_pylist()]


def label_column(table: pa.Table, what: str, reading: Reading) -> list[str | None]:
    """NA and the like mean no label, and 1.0 means 1, unless the codebook has a class of that very name."""
    labels, known = trimmed_column(table, "label"), set(map(spoken, reading.class_names))
    counts = Counter(filter(None, labels))
    numbers = Counter(map(_number, reading.class_names))
    spellings = {_number(name): name for name in reading.class_names if numbers[_number(name)] == 1}
    meant: dict[str | None, str | None] = {}
    for label, count in counts.items():
        rows = f"{label!r} ({count:,} {'rows' if count > 1 else 'row'} of the {what} table)"
        if label.lower() in MISSING and spoken(label) in known:
            reading.assumed(f"The label {rows} is a class of the codebook, and was taken as that.")
        elif label.lower() in MISSING:
            reading.assumed(f"The label {rows} was taken as missing. If it is a class, put it in a codebook.")
            meant[label] = None
        elif spoken(label) not in known:
            meant[label] = spellings.get(number := _number(label), number if number in counts else label)
    return [meant.get(label, label) for label in labels]


def load_codebook(source: str | list[Any] | InMemory, reading: Reading) -> Codebook:
    """From YAML, a list of classes, or a table with a row for each."""
    if isinstance(source, list) or (isinstance(source, str) and format_of(locate(source)) not in (*TABLES, ".xlsx")):
        return read_codebook(source)
    table = read_columns(source, "codebook", _CLASS_COLUMNS, reading)
    columns = {name: trimmed_column(table, name) for name in table.column_names}
    rows = [{name: cells[row] or "" for name, cells in columns.items()} for row in range(len(table))]
    return read_codebook(rows, origin=str(source))


def _number(label: str) -> str:
    return re.sub(WHOLE_NUMBER, r"\1", label)
