"""trace.parquet: what `explain` needs to know about each node, without the graph at hand."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gclr.evidence.beliefs import Beliefs
from gclr.io.graph import Graph
from gclr.run.folder import Content

TRACE = "trace.parquet"
_TEXT_CHARACTERS = 400
_CANDIDATES = 4
_ROWS_PER_GROUP = 20_000


def trace_writer(graph: Graph, beliefs: Beliefs, own_columns: Mapping[str, Any]) -> Content:
    """Nodes are referred to by row, and classes by their place in the codebook."""
    own = pa.table(own_columns)

    def group(rows: slice) -> pa.Table:
        links = graph.adjacency[rows]
        return pa.table(
            {
                "id": pa.array(graph.ids[rows], pa.string()),
                "text": [text[:_TEXT_CHARACTERS] for text in graph.text.of(range(len(graph))[rows])],
                "neighbours": pa.LargeListArray.from_arrays(
                    links.indptr.astype(np.int64), links.indices.astype(np.int32)
                ),
                "candidates": _rows(beliefs.classes[rows, :_CANDIDATES].astype(np.int32)),
                "probabilities": _rows(beliefs.probabilities[rows, :_CANDIDATES]),
                **{name: own[name][rows] for name in own.column_names},
            }
        )

    def write(file: BinaryIO) -> None:
        with pq.ParquetWriter(file, group(slice(1)).schema, compression="zstd") as writer:
            for first in range(0, len(graph), _ROWS_PER_GROUP):
                writer.write_table(group(slice(first, first + _ROWS_PER_GROUP)))

    return write


def for_some(node_count: int, values: Mapping[int, Any], kind: pa.DataType) -> pa.Array:
    """A column that is null but for these nodes."""
    return pa.array(map(values.get, range(node_count)), kind, size=node_count)


def _rows(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
