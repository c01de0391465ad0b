"""CSV in which no cell becomes a formula."""

from typing import Any

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def csv_bytes(table: pd.DataFrame, encoding: str = "utf-8", header: bool = True) -> bytes:
    return table.astype(object).map(_cell).to_csv(index=False, header=header).encode(encoding)


def as_written(cell: str) -> str:
    """A cell that came back from a spreadsheet, without the apostrophe that we put before it."""
    return cell[1:] if cell.startswith("'") and _looks_like_a_formula(cell[1:]) else cell


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 5)
    return f"'{value}" if isinstance(value, str) and _looks_like_a_formula(value) else value


def _looks_like_a_formula(text: str) -> bool:
    return text.lstrip(" ").startswith(_FORMULA_STARTS)
