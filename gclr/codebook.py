"""A name and a description for each class: the part of a result that people read and edit."""

import re
from collections.abc import Sequence
from typing import Any, Self

import pydantic
import yaml

from gclr.errors import GclrError
from gclr.settings import StrictModel, read_yaml
from gclr.settings.locations import Location

_CATCH_ALL = re.compile(
    r"(all )?others?( topics?)?|none( of (these|the above))?|misc(ellaneous)?\.?|off.?topic|out.of.scope|unrelated"
    r"|(something|everything|anything) else|unknown|uncategori[sz]ed|sonstiges?|andere|autres?|otros?|outros?|altro"
    r"|другое|прочее|其他|其它|その他|기타"
)
_FITS_NOWHERE = "For a document that fits none of the other classes."


class Concept(StrictModel):
    name: str = pydantic.Field(min_length=1)
    description: str = ""
    parent: str | None = pydantic.Field(None, exclude_if=lambda parent: parent is None)  # a broader group's name
    other: bool = pydantic.Field(False, exclude_if=lambda other: not other)  # whether it is for what fits nowhere


class Codebook(StrictModel):
    classes: tuple[Concept, ...]

    @pydantic.model_validator(mode="after")
    def _check_unique(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("class names must be unique")
        self.top_level  # noqa: B018
        return self

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.classes]

    @property
    def top_level(self) -> dict[str, str]:
        """The broadest group of each class, or its own name if it has no parent. Empty if none has."""
        parents = {each.name: each.parent for each in self.classes if each.parent}
        found = {name: name for name in self.names} if parents else {}
        for name in found:
            met = {name}
            while (above := parents.get(found[name], found[name])) != found[name]:
                if above in met:
                    raise ValueError(f"the parents of {name!r} go round in a circle")
                met.add(above)
                found[name] = above
        return found

    @property
    def other(self) -> int | None:
        """The place of the catch-all class: the one that is marked so, or else is called "Other" or the like."""
        marked = [at for at, each in enumerate(self.classes) if each.other]
        return next(iter(marked or [at for at, name in enumerate(self.names) if is_catch_all(name)]), None)

    def with_other(self, name: str) -> "Codebook":
        """The class of this name is the catch-all. It is added if need be."""
        classes = [each.model_copy(update={"other": spoken(each.name) == spoken(name)}) for each in self.classes]
        added = [] if any(each.other for each in classes) else [catch_all(name)]
        return Codebook(classes=(*classes, *added))

    def under(self, parents: Sequence[str | None]) -> "Codebook":
        pairs = zip(self.classes, parents, strict=True)
        return Codebook(classes=tuple(each.model_copy(update={"parent": parent}) for each, parent in pairs))

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True, width=110)


def catch_all(name: str) -> Concept:
    return Concept(name=name, description=_FITS_NOWHERE, other=True)


def is_catch_all(name: str) -> bool:
    return bool(_CATCH_ALL.fullmatch(spoken(name)))


def spoken(name: str) -> str:
    """A class's name as it stands inside a sentence: "Case_Based" is "case based"."""
    return " ".join(name.replace("_", " ").lower().split()) or name


def read_codebook(source: str | Location | list[Any], origin: str = "The list of classes") -> Codebook:
    """From a file or a list of classes. A file's values are read as text: a class may be called No, 007 or 1.10."""
    path = origin if isinstance(source, list) else source
    entries = source if isinstance(source, list) else read_yaml(source, yaml.BaseLoader).get("classes")
    if not isinstance(entries, list) or not entries:
        raise GclrError(f"{path} is no codebook: it needs `classes:`, a list of `name` and `description`.")
    try:
        return Codebook.model_validate({"classes": list(map(_entry, entries))})
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        place = [f"class {part + 1}" if isinstance(part, int) else part for part in problem["loc"][1:]]
        raise GclrError(": ".join([str(path), *place, problem["msg"].removeprefix("Value error, ")]) + ".") from None


def _entry(written: Any) -> dict[str, Any]:
    fields = written if isinstance(written, dict) else {"name": written}
    given = {key: value for key, value in fields.items() if key == "name" or value not in ("null", "~", "")}
    return {key: str(value).strip() if isinstance(value, str | int) else value for key, value in given.items()}
