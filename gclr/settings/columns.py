"""Which columns of the user's tables hold what."""

from typing import Any

import pydantic
from pydantic import Field

from gclr.settings.parsing import StrictModel

NO_COLUMN = "none"


class ColumnSettings(StrictModel):
    id_column: str | None = Field(None, description="The nodes' ids. Unset: `id`.")
    text_columns: list[str] | None = Field(
        None, min_length=1, description="One or more, joined in this order: `title,abstract`. Unset: `text`."
    )
    label_column: str | None = Field(None, description="Known classes, or `none`. Unset: `label`, if it is there.")
    embedding_column: str | None = Field(None, description="Lists of numbers, or `none`. Unset: `embedding`, likewise.")
    links_column: str | None = Field(
        None, description="Each node's list of linked ids, or `none`. Unset: `links`, if there is no edges table."
    )
    source_column: str | None = Field(None, description="One end of an edge. Unset: `src` or `source`.")
    target_column: str | None = Field(None, description="Its other end. Unset: `dst` or `target`.")
    weight_column: str | None = Field(None, description="Its strength, or `none`. Unset: `weight`, if it is there.")

    @pydantic.field_validator("text_columns", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value
