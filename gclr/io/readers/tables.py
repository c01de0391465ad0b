"""Tables in memory."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from gclr.errors import GclrError, first_line


def as_table(data: Any, what: str) -> pa.Table:
    """A data frame or the like, as an Arrow table."""
    try:
        if isinstance(data, pd.DataFrame):  # Arrow takes neither numbers beside text, nor those of 20 digits
            loose = [
                name
                for name, cells in data.items()
                if cells.dtype == object and not cells.map(pd.api.types.is_list_like).any()
            ]
            data = data.astype(dict.fromkeys(loose, "string"))
        return pa.table(data)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise GclrError(f"Cannot read the {what} table: {first_line(error)}") from error


def joined(parts: Sequence[pa.Table], what: str) -> pa.Table:
    """A column that some of them lack is empty there."""
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise GclrError(f"The files of the {what} table do not fit together: {first_line(error)}") from error
