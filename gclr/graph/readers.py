"""Turn whatever the user passes as GRAPH into a checked `Graph`."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.errors import GclrError, first_line
from gclr.graph.datasets import DATASETS
from gclr.graph.graph import EdgeCounts, Graph, undirected
from gclr.graph.tables import as_table, find_table, label_column, pick_columns, read_batches, stated_rows, text_column
from gclr.graph.texts import Texts
from gclr.storage import Location, locate

MOST_ROWS = {"nodes": 5_000_000, "edges": 100_000_000}
_ROWS_PER_SLICE = 4096


def load_graph(source: Any, edges: Any = None, *, cache: Location) -> Graph:
    """`source` is a folder, the name of a built-in data set, PyG `Data`, or a node table (with `edges`)."""
    if hasattr(source, "edge_index") and hasattr(source, "num_nodes"):
        return build_graph(*_from_pyg(source))
    if edges is not None or not isinstance(source, str | Location):
        return build_graph(source, edges)
    folder = locate(source)
    if (nodes_file := find_table(folder, "nodes")) is not None:
        return build_graph(nodes_file, find_table(folder, "edges"))
    if str(source) in DATASETS:
        with nullcontext(cache) if isinstance(cache, Path) else tempfile.TemporaryDirectory() as downloads:
            return build_graph(*DATASETS[str(source)](Path(downloads, "datasets")))
    if folder.is_dir():
        raise GclrError(f"{folder} has no nodes table (nodes.parquet, nodes.csv or nodes.jsonl).")
    raise GclrError(f"'{source}' is neither a folder nor a built-in data set ({', '.join(DATASETS)}).")


def build_graph(node_source: Any, edge_source: Any) -> Graph:
    """From two files or tables. The text passes through on its way to disk."""
    node_parts, edge_parts = _parts(node_source, "nodes"), () if edge_source is None else _parts(edge_source, "edges")
    texts, rest = Texts(), []
    for part in node_parts:
        picked = pick_columns(part, "nodes", ("id", "text"), ("label", "embedding", "split"))
        texts.extend(text_column(picked, "text").fill_null("").to_pylist())
        rest.append(picked.drop_columns("text"))
    nodes = pa.concat_tables(rest)
    if len(nodes) < 2:
        raise GclrError(f"The nodes table has {len(nodes)} rows; gclr needs 2 or more.")
    ids = _checked_ids(text_column(nodes, "id"))
    adjacency, counts = _link(ids, edge_parts)
    labels, splits = (label_column(nodes, name) if name in nodes.column_names else [] for name in ("label", "split"))
    graph = Graph(
        ids=ids.to_pylist(),
        text=texts,
        adjacency=adjacency,
        edge_counts=counts,
        given_labels=labels if any(labels) else None,
        embedding=_embedding(nodes["embedding"]) if "embedding" in nodes.column_names else None,
        given_splits=splits if any(splits) else None,
    )
    pa.default_memory_pool().release_unused()
    return graph


def _parts(source: Any, what: str) -> Iterator[pa.Table]:
    """A table in pieces. One that is too long is refused as soon as that shows: Parquet at once."""

    def check(rows: int) -> int:
        if rows > MOST_ROWS[what]:
            raise GclrError(f"The {what} table has {rows:,} rows or more; gclr takes up to {MOST_ROWS[what]:,}.")
        return rows

    def counted(parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
        rows = 0
        for part in parts:
            rows = check(rows + len(part))
            yield part

    if isinstance(source, str | Location):
        check(stated_rows(locate(source)))
        return counted(read_batches(locate(source)))
    table = as_table(source, what)
    return (table.slice(at, _ROWS_PER_SLICE) for at in range(0, check(len(table)) + 1, _ROWS_PER_SLICE))


def _checked_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    blank = pc.index(pc.equal(ids.fill_null(""), ""), True).as_py()
    if blank >= 0:
        raise GclrError(f"Row {blank + 1} of the nodes table has no id.")
    counts = ids.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        raise GclrError(f"The nodes table has duplicate ids ({len(repeated):,}), such as {repeated[0].as_py()!r}.")
    return ids


def _link(ids: pa.ChunkedArray, edge_parts: Iterable[pa.Table]) -> tuple[sp.csr_array, EdgeCounts]:
    picked = [pick_columns(part, "edges", ("src", "dst")) for part in edge_parts if len(part)]
    if not picked:
        return sp.csr_array((len(ids), len(ids)), dtype=np.float32), EdgeCounts()
    edges = pa.concat_tables(picked)
    ends = [text_column(edges, name) for name in ("src", "dst")]
    sources, targets = (pc.index_in(end, ids.combine_chunks()).fill_null(-1).to_numpy() for end in ends)
    known = (sources >= 0) & (targets >= 0)
    if len(edges) and not known.any():
        raise GclrError(
            f"No edge joins two node ids: the first edge is {ends[0][0].as_py()!r} to {ends[1][0].as_py()!r}, "
            f"and the first node id is {ids[0].as_py()!r}."
        )
    sources, targets = sources[known], targets[known]
    adjacency = undirected(sources, targets, len(ids))
    kept, self_loops = adjacency.nnz // 2, int((sources == targets).sum())
    return adjacency, EdgeCounts(kept, int((~known).sum()), self_loops, len(sources) - self_loops - kept)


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


def _from_pyg(data: Any) -> tuple[pa.Table, pa.Table | None]:
    if "text" not in data:
        raise GclrError("PyG Data needs a `text` attribute, with one string a node.")
    ids = pa.array(data.id if "id" in data else range(len(data.text)))
    columns = {"id": ids, "text": list(data.text)}
    if data.y is not None:
        columns["label"] = [label if label >= 0 else None for label in data.y.flatten().tolist()]
    if masks := {part: data[f"{part}_mask"] for part in ("train", "val", "test") if f"{part}_mask" in data}:
        # Of several splits side by side, the first.
        marked = [mask.reshape(len(ids), -1)[:, 0].numpy(force=True).astype(bool) for mask in masks.values()]
        columns["split"] = np.select(marked, list(masks), "")
    if data.x is not None:
        columns["embedding"] = list(data.x.float().numpy(force=True))
    if data.edge_index is None:
        return as_table(columns, "nodes"), None
    sources, targets = data.edge_index.numpy(force=True)
    return as_table(columns, "nodes"), pa.table({"src": ids.take(sources), "dst": ids.take(targets)})
