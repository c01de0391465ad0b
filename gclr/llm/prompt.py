"""Prompts keep instructions and documents apart, so that only documents are ever cut."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from gclr.errors import GclrError, first_line
from gclr.views.excerpts import abridged

_SEPARATOR = "\0"
_DOCUMENT, _REPLY = "D", "R"
_BLANK = "\n\1blank\1\n"  # no text that is put on one line can hold it


@dataclass(frozen=True)
class Document:
    text: str

    @classmethod
    def excerpt(cls, text: str, max_characters: int) -> "Document":
        """The opening of a text on one line, so that it cannot imitate the lines of the prompt around it."""
        opening = text[: 4 * max_characters].strip()
        if "  " in opening or not opening.isprintable():  # splitting is slow, and most texts need none
            opening = " ".join(opening.replace(_SEPARATOR, " ").split())
        if len(opening) > max_characters:
            last_space = opening.rfind(" ", max_characters // 2, max_characters + 1)
            opening = opening[: last_space if last_space > 0 else max_characters]
        return cls(opening)

    @classmethod
    def digest(cls, text: str, max_characters: int) -> "Document":
        """As `excerpt`, but from all over a long text."""
        return cls.excerpt(abridged(text, max_characters), max_characters)

    def __str__(self) -> str:
        return f"{_SEPARATOR}{_DOCUMENT}{self.text}{_SEPARATOR}"


@dataclass(frozen=True)
class Prompt:
    """The user's turn, and the words with which the model's reply is made to begin."""

    parts: tuple[str | Document, ...]
    reply_opening: str = ""

    @property
    def message(self) -> str:
        return "".join(part.text if isinstance(part, Document) else part for part in self.parts)

    def filled(self, documents: Sequence[Document | None]) -> "Prompt":
        """With these in the place of `BLANKS`."""
        pieces = self.reply_opening.split(_BLANK)
        pieces[1::2] = [each.text for at in pieces[1::2] if (each := documents[int(at)])]
        own = {blank.text: each for blank, each in zip(BLANKS, documents, strict=False) if each}
        parts = [part if isinstance(part, str) else own.get(part.text, part) for part in self.parts]
        return Prompt(tuple(parts), "".join(pieces))


BLANKS = tuple(Document(f"{_BLANK}{at}{_BLANK}") for at in range(4))


class _ReplyMark:
    def __str__(self) -> str:
        return f"{_SEPARATOR}{_REPLY}{_SEPARATOR}"


def _as_data(value: Any) -> Any:
    return value.replace(_SEPARATOR, " ") if isinstance(value, str) else value


class Templates:
    """Jinja templates, looked up in the given folders in turn. What follows `{{ reply }}` opens the model's reply."""

    def __init__(self, *folders: Path) -> None:
        self._folders = folders
        self._environment = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            finalize=_as_data,
            trim_blocks=True,
            lstrip_blocks=True,
        )

    def __reduce__(self) -> tuple[type, tuple[Path, ...]]:
        return Templates, self._folders

    def is_replaced(self, name: str) -> bool:
        """By a user's own."""
        return sum((folder / f"{name}.jinja").exists() for folder in self._folders) > 1

    def check(self, name: str) -> None:
        with _blaming(name):
            self._environment.get_template(f"{name}.jinja")

    def render(self, name: str, /, **values: Any) -> Prompt:
        with _blaming(name):
            text = self._environment.get_template(f"{name}.jinja").render(reply=_ReplyMark(), **values)
        message, _, opening = text.partition(str(_ReplyMark()))
        pieces = message.strip().split(_SEPARATOR)
        parts = (Document(piece[1:]) if index % 2 else piece for index, piece in enumerate(pieces))
        opening = opening.replace(_SEPARATOR + _DOCUMENT, "").replace(_SEPARATOR, "")
        return Prompt(tuple(part for part in parts if part != ""), opening.strip())


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (jinja2.TemplateError, TypeError, UnicodeError) as error:
        raise GclrError(f"The prompt template {name}.jinja is broken: {first_line(error)}") from error
