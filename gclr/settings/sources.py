"""Settings that name a file or, from Python, hold a table."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import pydantic

from gclr.settings.locations import Location, absolute, locate


class InMemory:
    """A data frame or the like, where a file's name could stand."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __str__(self) -> str:
        return "the given table"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InMemory) and other.table is self.table

    def __hash__(self) -> int:
        return id(self.table)


def _full_name(where: Any) -> Any:
    return str(absolute(locate(where))) if isinstance(where, str | Location) else where


def table_source(given: Any) -> Any:
    """A Series holds labels by id."""
    if isinstance(given, str | Location | InMemory):
        return _full_name(given)
    if hasattr(given, "to_frame") and hasattr(given, "rename_axis"):
        return InMemory(given.rename_axis("id").reset_index(name="label"))
    return InMemory(given)


def _codebook_source(given: Any) -> Any:
    """A file's name, a table, or the classes themselves."""
    if isinstance(given, str | Location | InMemory) or hasattr(given, "columns"):
        return table_source(given)
    if isinstance(given := getattr(given, "codebook", given), pydantic.BaseModel):
        return given.model_dump(mode="json")["classes"]
    if isinstance(given, Mapping) and all(isinstance(each, str) for each in given.values()):
        return [{"name": name, "description": description} for name, description in given.items()]
    if isinstance(given, Mapping | set) or not isinstance(given, Iterable):
        raise ValueError("give a file, a table, a codebook, or a list of classes")
    return given.tolist() if hasattr(given, "tolist") else list(given)


_AS_JSON = pydantic.PlainSerializer(lambda source: str(source) if isinstance(source, InMemory) else source)
FileOrUri = Annotated[str, pydantic.BeforeValidator(_full_name)]
TableSource = Annotated[str | InMemory, pydantic.PlainValidator(table_source), _AS_JSON]
CodebookSource = Annotated[str | list[Any] | InMemory, pydantic.PlainValidator(_codebook_source), _AS_JSON]
