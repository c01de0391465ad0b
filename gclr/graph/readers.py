"""Turn whatever the user passes as GRAPH into a checked `Graph`."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.errors import GclrError, first_line
from gclr.graph.columns import Column, label_column, pick_columns, text_column
from gclr.graph.datasets import DATASETS
from gclr.graph.graph import EdgeCounts, Graph
from gclr.graph.links import link, listed_edges, typed_edges
from gclr.graph.objects import from_graphml, from_networkx, from_pyg
from gclr.graph.tables import as_table, find_table, matching_files, read_batches, stated_rows
from gclr.graph.texts import Texts
from gclr.settings import NO_COLUMN, ColumnSettings
from gclr.storage import Location, files_in, locate

MOST_ROWS = {"nodes": 5_000_000, "edges": 100_000_000}
_ROWS_PER_SLICE = 4096
_USUAL_COLUMNS = ColumnSettings()


def load_graph(source: Any, edges: Any = None, *, cache: Location, columns: ColumnSettings = _USUAL_COLUMNS) -> Graph:
    """`source` is anything that docs/data.md lists. `edges` take the place of any that it has."""
    nodes, own_edges = find_tables(source, cache)
    node_table, texts, edge_parts = read_tables(nodes, own_edges if edges is None else edges, columns)
    if len(node_table) < 2:
        raise GclrError(f"The nodes table has {len(node_table)} rows; gclr needs 2 or more.")
    return build_graph(node_table, texts, *link(node_table["id"], edge_parts))


def find_tables(source: Any, cache: Location) -> tuple[Any, Any]:
    if hasattr(source, "edge_index") and hasattr(source, "num_nodes"):
        return from_pyg(source)
    if hasattr(source, "adjacency") and hasattr(source, "nodes"):
        return from_networkx(source)
    if not isinstance(source, str | Location):
        return source, None
    place = locate(source)
    if nodes := find_table(place, "nodes"):
        return nodes, find_table(place, "edges") or None
    if str(source) in DATASETS:
        with nullcontext(cache) if isinstance(cache, Path) else tempfile.TemporaryDirectory() as downloads:
            return DATASETS[str(source)](Path(downloads, "datasets"))
    if place.name.lower().removesuffix(".gz").endswith(".graphml"):
        return from_graphml(place)
    if place.is_dir() and not _is_one_table(place):
        raise GclrError(
            f"{place} has no nodes table (nodes.parquet, nodes.csv or nodes.jsonl). Name yours with --nodes."
        )
    if place.exists() or "." in place.name or "*" in place.name:
        return place, None
    raise GclrError(f"'{source}' is neither a folder nor a built-in data set ({', '.join(DATASETS)}).")


def _is_one_table(folder: Location) -> bool:
    """Parts are numbered."""
    names = [each.name for each in files_in(folder, "") if each.name[0] not in "._"]
    is_named_so = folder.name.lower() == "nodes" or folder.name.lower().endswith(".parquet")
    return bool(names) and (is_named_so or all(re.search(r"[0-9=]", name) for name in names))


def read_tables(nodes: Any, edges: Any, chosen: ColumnSettings) -> tuple[pa.Table, Texts, list[pa.Table]]:
    """The nodes without their text, which passes through on its way to disk; the text; and the edges, in parts."""
    text_names = chosen.text_columns or ["text"]
    node_columns = [
        Column.of("id", chosen.id_column, "--id-column"),
        *(Column(f"text {at}", (name,), option="--text-columns") for at, name in enumerate(text_names)),
        Column.of("label", chosen.label_column, "--label-column", required=False),
        Column.of("embedding", chosen.embedding_column, "--set embedding_column", required=False),
        Column.of(
            "links", chosen.links_column or (None if edges is None else NO_COLUMN), "--links-column", required=False
        ),
        Column("split", ("split",), required=False),
    ]
    edge_columns = [
        Column.of("src", chosen.source_column, "--source-column", "source"),
        Column.of("dst", chosen.target_column, "--target-column", "target"),
        Column.of("weight", chosen.weight_column, "--weight-column", required=False),
    ]
    node_parts, edge_parts = _parts(nodes, "nodes", node_columns), _parts(edges, "edges", edge_columns)
    texts, rest = Texts(), []
    for part in node_parts:
        picked = pick_columns(part, "nodes", node_columns)
        pieces = [text_column(picked, f"text {at}").to_pylist() for at in range(len(text_names))]
        texts.extend("\n".join(filter(None, row)) for row in zip(*pieces, strict=True))
        as_text = {name: text_column(picked, name) for name in ("id", "label", "split") if name in picked.column_names}
        rest.append(
            pa.table(as_text | {name: picked[name] for name in ("embedding", "links") if name in picked.column_names})
        )
    try:
        table = pa.concat_tables(rest, promote_options="permissive")
    except pa.ArrowException as error:
        raise GclrError(f"The files of the nodes table do not fit together: {first_line(error)}") from error
    _check_ids(table["id"])
    links = [typed_edges(pick_columns(part, "edges", edge_columns)) for part in edge_parts if len(part)]
    return table, texts, links + ([listed_edges(table["id"], table["links"])] if "links" in table.column_names else [])


def build_graph(nodes: pa.Table, texts: Texts, adjacency: sp.csr_array, counts: EdgeCounts) -> Graph:
    labels, splits = (label_column(nodes, name) if name in nodes.column_names else [] for name in ("label", "split"))
    graph = Graph(
        ids=nodes["id"].to_pylist(),
        text=texts,
        adjacency=adjacency,
        edge_counts=counts,
        given_labels=labels if any(labels) else None,
        embedding=_embedding(nodes["embedding"]) if "embedding" in nodes.column_names else None,
        given_splits=splits if any(splits) else None,
    )
    pa.default_memory_pool().release_unused()
    return graph


def _parts(source: Any, what: str, columns: Sequence[Column]) -> Iterator[pa.Table]:
    """A table in pieces. One that is too long is refused as soon as that shows: Parquet at once."""

    def check(rows: int) -> int:
        if rows > MOST_ROWS[what]:
            raise GclrError(f"The {what} table has {rows:,} rows or more; gclr takes up to {MOST_ROWS[what]:,}.")
        return rows

    def counted(files: list[Location]) -> Iterator[pa.Table]:
        rows = 0
        for file in files:
            for part in read_batches(file, columns):
                rows = check(rows + len(part))
                yield part

    if source is None:
        return iter(())
    names = source if isinstance(source, list) else [source]
    if names and all(isinstance(name, str | Location) for name in names):
        files = [file for name in names for file in matching_files(locate(name))]
        check(sum(map(stated_rows, files)))
        return counted(files)
    table = as_table(source, what)
    return (table.slice(at, _ROWS_PER_SLICE) for at in range(0, check(len(table)) + 1, _ROWS_PER_SLICE))


def _check_ids(ids: pa.ChunkedArray) -> None:
    blank = pc.index(pc.equal(ids.fill_null(""), ""), True).as_py()
    if blank >= 0:
        raise GclrError(f"Row {blank + 1} of the nodes table has no id.")
    counts = ids.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        raise GclrError(f"The nodes table has duplicate ids ({len(repeated):,}), such as {repeated[0].as_py()!r}.")


def _embedding(column: pa.ChunkedArray) -> np.ndarray:
    problem = "The column 'embedding' must hold a list of finite numbers, of one length, in every row"
    try:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.split_pattern_regex(pc.utf8_trim(column, "[] \n"), r"[,\s]+")
        width = len(column[0].as_py() or [])
        values = pc.list_flatten(column.cast(pa.list_(pa.float32(), width))).to_numpy()
        matrix = values.reshape(len(column), width)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise GclrError(f"{problem}: {first_line(error)}") from error
    if width == 0 or not np.isfinite(matrix).all():
        raise GclrError(f"{problem}.")
    return matrix
