"""Python's objects and other libraries' graphs, as a node table and an edge table."""

from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.errors import GclrError, first_line
from gclr.io.readers.columns import Column
from gclr.io.readers.tables import as_table
from gclr.io.storage import local_copy
from gclr.settings.locations import Location

Tables = tuple[pa.Table, pa.Table | None]


def are_texts(data: Any) -> bool:
    is_flat = isinstance(data, list | tuple | pd.Series | pd.Index) or (isinstance(data, np.ndarray) and data.ndim == 1)
    return is_flat and not isinstance(next(iter(data), None), dict)


def node_table(data: Any, may_lack_ids: bool) -> pa.Table:
    """Without a column of ids they are the index, or else the rows' numbers, so that results join back."""
    if are_texts(data):
        data = pd.DataFrame({"text": data if isinstance(data, pd.Series) else list(data)})
    elif isinstance(data, list | tuple):
        data = pd.DataFrame(data)
    table = as_table(data, "nodes")
    if not may_lack_ids or Column("id", ("id",)).places_in(table.column_names):
        return table
    has_index = isinstance(data, pd.DataFrame) and data.index.is_unique and data.index.nlevels == 1
    ids = pd.DataFrame({"id": data.index if has_index else range(len(table))})
    return table.append_column("id", as_table(ids, "nodes")["id"])


def from_graphml(path: Location) -> Tables:
    import networkx

    try:
        with local_copy(path) as file:
            return from_networkx(networkx.read_graphml(file))
    except (networkx.NetworkXError, ParseError, OSError, EOFError, LookupError, ValueError) as error:
        raise GclrError(f"Cannot read {path} as GraphML: {first_line(error)}") from error


def from_networkx(graph: Any) -> Tables:
    """A node's key is its id, and attributes are columns."""
    nodes = [graph.graph.get("node_default", {}) | facts | {"id": str(node)} for node, facts in graph.nodes(data=True)]
    edges = [
        graph.graph.get("edge_default", {}) | facts | {"src": str(source), "dst": str(target)}
        for source, target, facts in graph.edges(data=True)
    ]
    return as_table(pd.DataFrame(nodes, dtype=object), "nodes"), as_table(pd.DataFrame(edges, dtype=object), "edges")


def from_pyg(data: Any) -> Tables:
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
    edges = {"src": ids.take(sources), "dst": ids.take(targets)}
    if "edge_weight" in data:
        edges["weight"] = data.edge_weight.float().flatten().numpy(force=True)
    return as_table(columns, "nodes"), as_table(edges, "edges")
