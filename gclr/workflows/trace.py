"""trace.parquet: what `explain` needs to know about each node, without the graph at hand."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.graph.graph import Graph

TRACE = "trace.parquet"
_TEXT_CHARACTERS = 400
_CANDIDATES = 4


def trace_table(graph: Graph, probabilities: np.ndarray, own_columns: Mapping[str, Any]) -> pa.Table:
    """Nodes are referred to by row, and classes by their place in the codebook."""
    ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, :_CANDIDATES]
    links = graph.adjacency
    return pa.table(
        {
            "id": pa.array(graph.ids, pa.string()),
            "text": pc.utf8_slice_codeunits(graph.text, 0, _TEXT_CHARACTERS),
            "neighbours": pa.LargeListArray.from_arrays(links.indptr.astype(np.int64), links.indices.astype(np.int32)),
            "candidates": _rows(ranked.astype(np.int32)),
            "probabilities": _rows(np.take_along_axis(probabilities, ranked, axis=1).astype(np.float32)),
            **own_columns,
        }
    )


def for_some(node_count: int, values: Mapping[int, Any], kind: pa.DataType) -> pa.Array:
    """A column that is null but for these nodes."""
    return pa.array(map(values.get, range(node_count)), kind, size=node_count)


def _rows(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
