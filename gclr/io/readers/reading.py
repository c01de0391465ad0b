"""What reading a command's files goes by, and how it tells the user what it assumed."""

import codecs
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TextIO

import pyarrow as pa

from gclr.errors import GclrError

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_TELLING_LINES = 2000
# Given every code page to choose from, a detector takes one Western file in three for another.
_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


@dataclass
class Reading:
    encoding: str | None = None
    warn: Callable[[str], None] = lambda _: None
    class_names: Sequence[str] = ()  # of the codebook, if there is one
    used: set[str] = field(default_factory=set)  # the full names of the files that the command has a use for
    said: dict[str, str] = field(default_factory=dict)  # by kind
    keeps_cell_types: bool = False  # a workbook's numbers and dates are otherwise read as text

    def assumed(self, message: str, kind: str | None = None) -> None:
        """Each kind of thing is said once."""
        if (kind or message) not in self.said:
            self.said[kind or message] = message
            self.warn(message)

    def encoding_of(self, file: Path) -> str:
        if self.encoding:
            return self.encoding
        with _bytes_of(file) as lines:
            # ASCII tells nothing, and the first other letter may come a million lines down.
            sample = b"".join(itertools.islice((line for line in lines if not line.isascii()), _TELLING_LINES))
        if not sample:
            return "utf-8"
        import chardet

        if (found := chardet.detect(sample, max_bytes=len(sample), include_encodings=_USUAL)["encoding"]) is None:
            raise GclrError(f"{file.name} holds no text. If it does, name its encoding with --encoding.")
        if not codecs.lookup(found).name.startswith("utf"):
            self.assumed(
                f"{file.name} is not UTF-8, and was read as {found}. If that is wrong, give --encoding.", found
            )
        return found


@contextmanager
def open_text(file: Path, encoding: str) -> Iterator[TextIO]:
    """Lines keep their ends, of whatever kind."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with io.TextIOWrapper(_bytes_of(file), codec, newline="") as text:
            yield text
    except UnicodeError as error:
        raise GclrError(f"{file.name} is not in {encoding}: {error}. Name its encoding with --encoding.") from error


def _bytes_of(file: Path) -> BinaryIO:
    return io.BufferedReader(pa.input_stream(str(file), compression=COMPRESSIONS.get(file.suffix.lower())))
