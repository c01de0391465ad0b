"""Which node and edge tables are meant by whatever the user passes as GRAPH."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gclr.errors import GclrError
from gclr.io.datasets import DATASETS
from gclr.io.readers.files import (
    files_below,
    find_table,
    format_of,
    holds_documents,
    is_one_table,
    names_files,
    note_unread_tables,
)
from gclr.io.readers.objects import are_texts, from_graphml, from_networkx, from_pyg
from gclr.io.readers.reading import Reading
from gclr.io.scratch import ScratchFolder
from gclr.settings.locations import Location, absolute, locate


def has_no_columns(source: Any) -> bool:
    """Whether it is nothing but texts: a list, or a folder of documents."""
    if isinstance(source, str | Location):
        return (
            locate(source).is_dir()
            and not find_table(locate(source), "nodes", Reading())
            and holds_documents(files_below(locate(source)))
        )
    return are_texts(source) and not names_files(source)


def find_tables(source: Any, cache: Location, reading: Reading) -> tuple[Any, Any]:
    if hasattr(source, "edge_index") and hasattr(source, "num_nodes"):
        return from_pyg(source)
    if hasattr(source, "adjacency") and hasattr(source, "nodes"):
        return from_networkx(source)
    if not isinstance(source, str | Location):
        return source, None
    place = locate(source)
    if nodes := find_table(place, "nodes", reading):
        return nodes, find_table(place, "edges", reading) or None
    if str(source) in DATASETS:
        with nullcontext(cache) if isinstance(cache, Path) else ScratchFolder() as downloads:
            return DATASETS[str(source)](Path(downloads, "datasets"))
    if format_of(place) == ".graphml":
        return from_graphml(place)
    if place.is_dir() and not is_one_table(place) and not holds_documents(files_below(place)):
        raise GclrError(
            f"{place} has no nodes table (nodes.parquet, nodes.csv or nodes.jsonl), and no documents that end in "
            ".txt or .md. Name your table with --nodes."
        )
    if place.exists() or "." in place.name or "*" in place.name:
        return place, None
    raise GclrError(f"'{source}' is neither a folder nor a built-in data set ({', '.join(DATASETS)}).")


def note_unread_beside(source: Any, reading: Reading) -> None:
    """Beside a table called nodes, others may well have been meant too."""
    if isinstance(source, str | Location):
        place = absolute(locate(source))
        if str(place) not in reading.used:
            note_unread_tables(place, reading)
        elif place.name.lower().partition(".")[0] == "nodes":
            note_unread_tables(place.parent, reading)
