"""Find the columns that gclr needs in a table, and give them our names and types."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError
from gclr.io.readers.database import database
from gclr.settings.columns import NO_COLUMN

MISSING = ("na", "n/a", "#n/a", "<na>", "null", "nan", "-", "\\n")  # as programs and people write it, in lower case
WHOLE_NUMBER = r"^(-?[0-9]{1,15})\.0+$"  # as pandas writes a column that has gaps; a longer one has lost digits


@dataclass(frozen=True)
class Column:
    name: str  # ours
    spellings: tuple[str, ...]  # the user's; the first that is there is taken
    required: bool = True
    option: str | None = None  # with which the user can name another
    may_repeat: bool = False  # trackers export each link, and each comment, in a column of the same name

    @classmethod
    def of(cls, name: str, chosen: str | None, option: str, *others: str, required: bool = True) -> "Column":
        """A column that the user names must be there."""
        if chosen is None:
            return cls(name, (name, *others), required, option)
        return cls(name, (), False) if chosen == NO_COLUMN and not required else cls(name, (chosen,), True, option)

    def places_in(self, header: Sequence[str]) -> list[int]:
        """Case counts only where it tells two columns apart."""
        for spelling in self.spellings:
            for form in (str.strip, _plain):
                if places := [place for place, name in enumerate(header) if form(name) == form(spelling)]:
                    return places
        return []


def pick_columns(table: pa.Table, what: str, columns: Sequence[Column]) -> pa.Table:
    """Those that are there, without the rows that are blank in all of them. Repeats get names such as `links+1`."""
    header, picked = table.column_names, {}
    for column in columns:
        found = [table.column(place) for place in column.places_in(header)]
        if column.required and not found:
            hint = f" Name yours with {column.option}." if column.option else ""
            raise GclrError(
                f"The {what} table has no column '{column.spellings[0]}'; it has {', '.join(header) or 'none'}.{hint}"
            )
        if not column.may_repeat and not all(each.equals(found[0]) for each in found[1:]):
            raise GclrError(f"The {what} table has {len(found)} columns called '{column.spellings[0]}'; keep one.")
        for number, values in enumerate(found if column.may_repeat else found[:1]):
            picked[f"{column.name}+{number}" if number else column.name] = values
    filled = pa.repeat(False, len(table))
    for values in picked.values():
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        filled = pc.or_(
            filled, pc.match_substring_regex(values, r"\S").fill_null(False) if is_text else pc.is_valid(values)
        )
    return pa.table(picked).filter(filled)


def text_column(table: pa.Table, name: str) -> pa.ChunkedArray:
    cells = table[name]
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):  # or a large whole number would be written 1e+10
            cells = cells.cast(pa.int64())
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException as error:
        raise GclrError(f"The column '{name}' must hold text, not {table[name].type}.") from error


def rows_of(wanted: pa.ChunkedArray, ids: pa.Array) -> pa.ChunkedArray:
    """The row of each wanted id, or -1. Spaces around an id, and the .0 of 7.0, count only to tell two ids apart."""
    rows = pc.index_in(wanted, ids)
    for plainer in (pc.utf8_trim_whitespace, lambda each: pc.replace_substring_regex(each, WHOLE_NUMBER, r"\1")):
        if rows.null_count:
            wanted, ids = plainer(wanted), plainer(ids)
            rows = pc.coalesce(rows, pc.index_in(wanted, ids))
    return rows.fill_null(-1)


def id_partitions(ids: pa.ChunkedArray, count: int) -> np.ndarray:
    """Ids that `rows_of` could take for one another share a partition."""
    if count == 1:
        return np.zeros(len(ids), int)
    plainest = "CASE WHEN contains(id, '.') THEN regexp_replace(id, $number, '\\1') ELSE id END"
    with database() as connection:
        connection.register("ids", pa.table({"id": pc.utf8_trim_whitespace(ids)}))
        query = f"SELECT (hash({plainest}) % $count)::INTEGER AS part FROM ids"
        return (
            connection.sql(query, params={"number": WHOLE_NUMBER, "count": count}).to_arrow_table()["part"].to_numpy()
        )


def _plain(name: str) -> str:
    return name.strip().casefold()
