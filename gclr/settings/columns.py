"""How the user's tables are read, and which columns hold what."""

from typing import Any

import pydantic
from pydantic import Field

from gclr.settings.parsing import StrictModel

NO_COLUMN = "none"
BLOCK_NODES = 512  # that are computed together


class ColumnSettings(StrictModel):
    id_column: str | None = Field(None, description="The nodes' ids. Unset: `id`, or the rows' numbers.")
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
    by: str | None = Field(
        None, description="A column for the report to chart the classes over, or `none`. Unset: `date` or `time`."
    )
    clean: bool = Field(True, description="Ignore markup, addresses and boilerplate, and set non-answers apart.")
    encoding: str | None = Field(None, description="Of CSV files and documents, such as `cp1252`. Unset: detected.")
    shard_nodes: int | None = Field(
        None,
        ge=BLOCK_NODES,
        multiple_of=BLOCK_NODES,
        description="The nodes in a shard: a multiple of 512. Unset: 65,536, or fewer if texts or links are many.",
    )

    @pydantic.field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError("Python knows no such encoding") from None
        return value

    @pydantic.field_validator("text_columns", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value
