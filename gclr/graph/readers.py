"""Turn whatever the user passes as GRAPH into a checked `Graph`."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.errors import GclrError, first_line
from gclr.graph.datasets import DATASETS
from gclr.graph.graph import EdgeCounts, Graph, undirected
from gclr.graph.tables import as_table, find_table, label_column, pick_columns, read_table, text_column

MAX_NODES = 2_000_000


def load_graph(source: Any, edges: Any = None, *, cache: Path) -> Graph:
    """`source` is a folder, the name of a built-in data set, PyG `Data`, or a node table (with `edges`)."""
    if hasattr(source, "edge_index") and hasattr(source, "num_nodes"):
        return build_graph(*_from_pyg(source))
    if edges is not None or not isinstance(source, str | Path):
        return build_graph(as_table(source, "nodes"), None if edges is None else as_table(edges, "edges"))
    folder = Path(source).expanduser()
    nodes_file = find_table(folder, "nodes") if folder.is_dir() else None
    if nodes_file is not None:
        edges_file = find_table(folder, "edges")
        return build_graph(read_table(nodes_file), None if edges_file is None else read_table(edges_file))
    if str(source) in DATASETS:
        return build_graph(*DATASETS[str(source)](cache / "datasets"))
    if folder.is_dir():
        raise GclrError(f"{folder} has no nodes table (nodes.parquet, nodes.csv or nodes.jsonl).")
    raise GclrError(f"'{source}' is neither a folder nor a built-in data set ({', '.join(DATASETS)}).")


def build_graph(nodes: pa.Table, edges: pa.Table | None) -> Graph:
    nodes = pick_columns(nodes, "nodes", ("id", "text"), ("label", "embedding", "split"))
    if not 2 <= len(nodes) <= MAX_NODES:
        raise GclrError(f"The nodes table has {len(nodes):,} rows; gclr takes from 2 to {MAX_NODES:,}.")
    ids = _checked_ids(text_column(nodes, "id"))
    adjacency, counts = _link(ids, edges)
    labels, splits = (label_column(nodes, name) if name in nodes.column_names else [] for name in ("label", "split"))
    return Graph(
        ids=ids.to_pylist(),
        text=text_column(nodes, "text").fill_null(""),
        adjacency=adjacency,
        edge_counts=counts,
        given_labels=labels if any(labels) else None,
        embedding=_embedding(nodes["embedding"]) if "embedding" in nodes.column_names else None,
        given_splits=splits if any(splits) else None,
    )


def _checked_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    blank = pc.index(pc.equal(ids.fill_null(""), ""), True).as_py()
    if blank >= 0:
        raise GclrError(f"Row {blank + 1} of the nodes table has no id.")
    counts = ids.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        raise GclrError(f"The nodes table has duplicate ids ({len(repeated):,}), such as {repeated[0].as_py()!r}.")
    return ids


def _link(ids: pa.ChunkedArray, edges: pa.Table | None) -> tuple[sp.csr_array, EdgeCounts]:
    if edges is None or len(edges) == 0:
        return sp.csr_array((len(ids), len(ids)), dtype=np.float32), EdgeCounts()
    edges = pick_columns(edges, "edges", ("src", "dst"))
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
