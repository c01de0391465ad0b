"""Which files make up a table or a collection of documents, and which of a folder's were left unread."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gclr.errors import GclrError
from gclr.io.readers.reading import COMPRESSIONS, Reading
from gclr.io.storage import files_in
from gclr.settings.locations import Location, absolute

TABLES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson")
WHOLE_TABLES = (*TABLES, ".xlsx")
SECOND_CHOICES = (".xlsx", ".txt", ".json")  # beside a table, such a file is more likely its source, or a note
DOCUMENTS = (".txt", ".md", ".markdown")
_NAMED_FILES = 5


def format_of(location: Location) -> str:
    path = Path(location.name)
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def names_files(source: Any) -> bool:
    """Strings in a list are texts, unless each is the name of a table."""
    if not isinstance(source, list | tuple):
        return isinstance(source, str | Location)
    return bool(source) and all(
        isinstance(each, Location) or (isinstance(each, str) and _is_a_tables_name(each)) for each in source
    )


def find_table(folder: Location, name: str, reading: Reading) -> list[Location]:
    """The file or folder `name.*` with any numbered files such as `name-01.csv`, or else the folder `name`."""
    entries = files_in(folder, "")

    def matching(pattern: str) -> list[Location]:
        return [path for path in entries if re.match(name + pattern, path.name.lower())]

    numbered, named = matching(r"[-_.]?(part[-_]?)?\d+(-of-\d+)?\."), matching(r"\.")
    whole = [path for path in named if format_of(path) in TABLES and path not in numbered]
    if len(whole) > 1:
        raise GclrError(f"{folder} holds {' and '.join(path.name for path in whole)}; keep one {name} table there.")
    if whole and (further := [path for path in numbered if format_of(path) in TABLES]):
        reading.assumed(f"Read as one table: {_listed([*whole, *further])}.")
        return [*whole, *further]
    inside, downloaded = [path for path in matching("$") if path.is_dir()], matching(r" ?\(\d+\)\.")
    # An unreadable one is returned so that reading it fails: silently going on without the edges would be worse.
    others = sorted(named, key=lambda path: format_of(path) not in SECOND_CHOICES)[:1]
    return whole or numbered or inside or others or downloaded[-1:]


def matching_files(pattern: Location) -> list[Location]:
    """The file or folder itself or, if its name has a * and there is none such, those that fit it."""
    if pattern.exists():
        return [pattern]
    if found := [path for path in files_in(pattern.parent, "") if fnmatch.fnmatchcase(path.name, pattern.name)]:
        return found
    raise GclrError(f"{pattern} does not exist.")


def files_below(folder: Location) -> Iterator[Location]:
    """Hidden files, and those that Spark and Office keep for themselves, are nobody's data."""
    for path in files_in(folder, ""):
        if not path.name.startswith(
            (".", "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "_delta_log", "~$")
        ):
            yield from files_below(path) if path.is_dir() else [path]


def is_one_table(folder: Location) -> bool:
    """Parts are numbered."""
    entries = [each for each in files_in(folder, "") if each.name[0] not in "._"]
    is_named_so = folder.name.lower() == "nodes" or folder.name.lower().endswith(".parquet")
    return bool(entries) and (is_named_so or all(re.search(r"[0-9=]", each.name) for each in entries))


def holds_documents(files: Iterable[Location]) -> bool:
    """More of them than tables, and more than a README."""
    formats = list(map(format_of, files))
    return sum(map(formats.count, DOCUMENTS)) > max(1, sum(map(formats.count, WHOLE_TABLES)))


def note_unread_tables(folder: Location, reading: Reading) -> None:
    unread = [
        path
        for path in files_in(folder, "")
        if str(absolute(path)) not in reading.used
        and not path.name.startswith((".", "~$"))
        and (format_of(path) in (*WHOLE_TABLES, ".xls") or re.match("node|edge|link", path.name.lower()))
    ]
    note_unread(unread, folder.name, reading, " To read a table, name it with --nodes or --edges.")


def note_unread(files: Sequence[Location], where: str, reading: Reading, advice: str = "") -> None:
    if files:
        reading.assumed(f"Not read in {where or 'this folder'}: {_listed(files)}.{advice}")


def _is_a_tables_name(text: str) -> bool:
    """A text may mention report.csv too."""
    is_plain = text.isprintable() and (" " not in text or os.path.lexists(text))
    return is_plain and (format_of(Path(text)) in (*TABLES, *SECOND_CHOICES) or ("/" in text and os.path.isdir(text)))  # noqa: PTH112


def _listed(files: Sequence[Location]) -> str:
    more = f" and {len(files) - _NAMED_FILES:,} more" if len(files) > _NAMED_FILES else ""
    return ", ".join(path.name for path in files[:_NAMED_FILES]) + more
