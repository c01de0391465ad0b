"""Find the columns that gclr needs in a table, and give them our names and types."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError
from gclr.settings.columns import NO_COLUMN


@dataclass(frozen=True)
class Column:
    name: str  # ours
    spellings: tuple[str, ...]  # the user's; the first that is there is taken
    required: bool = True
    option: str | None = None  # with which the user can name another

    @classmethod
    def of(cls, name: str, chosen: str | None, option: str, *others: str, required: bool = True) -> "Column":
        """A column that the user names must be there."""
        if chosen is None:
            return cls(name, (name, *others), required, option)
        return cls(name, (), False) if chosen == NO_COLUMN and not required else cls(name, (chosen,), True, option)

    def place_in(self, header: Sequence[str]) -> int | None:
        names = list(map(_plain, header))
        return next((names.index(_plain(each)) for each in self.spellings if _plain(each) in names), None)


def pick_columns(table: pa.Table, what: str, columns: Sequence[Column]) -> pa.Table:
    """Those that are there, whatever their case, without the rows that are blank in all of them."""
    header, picked = table.column_names, {}
    for column in columns:
        if (place := column.place_in(header)) is not None:
            picked[column.name] = table.column(place)
        elif len(header) == 1 and column.place_in(re.split(r'\s*[,;\t"]\s*', header[0])) is not None:
            raise GclrError(f"The {what} table has a line with more or fewer cells than its header; fix or delete it.")
        elif column.required:
            hint = f" Name yours with {column.option}." if column.option else ""
            raise GclrError(
                f"The {what} table has no column '{column.spellings[0]}'; it has {', '.join(header)}.{hint}"
            )
    filled = pa.repeat(False, len(table))
    for values in picked.values():
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        filled = pc.or_(
            filled, pc.match_substring_regex(values, r"\S").fill_null(False) if is_text else pc.is_valid(values)
        )
    return pa.table(picked).filter(filled)


def text_column(table: pa.Table, name: str) -> pa.ChunkedArray:
    try:
        return table[name].cast(pa.large_string())
    except pa.ArrowException as error:
        raise GclrError(f"The column '{name}' must hold text, not {table[name].type}.") from error


def label_column(table: pa.Table, name: str = "label") -> list[str | None]:
    """Labels without stray spaces; a blank one is no label."""
    return [label or None for label in pc.utf8_trim_whitespace(text_column(table, name)).to_pylist()]


def rows_of(wanted: pa.ChunkedArray, ids: pa.Array) -> pa.ChunkedArray:
    """The row of each wanted id, or -1. Spaces around an id count only where they tell two ids apart."""
    rows = pc.index_in(wanted, ids)
    if rows.null_count:
        rows = pc.coalesce(rows, pc.index_in(pc.utf8_trim_whitespace(wanted), pc.utf8_trim_whitespace(ids)))
    return rows.fill_null(-1)


def _plain(name: str) -> str:
    return name.strip().casefold()
