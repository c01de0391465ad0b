"""From an edges table, or a column of lists, to the adjacency."""

from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.errors import GclrError, first_line
from gclr.io.graph import EdgeCounts, undirected
from gclr.io.readers.columns import MISSING, rows_of, text_column

EDGES = pa.schema({"src": pa.large_string(), "dst": pa.large_string(), "weight": pa.float32()})
_LISTS = r"""
    SELECT id AS src, unnest(CASE
        WHEN links IN (SELECT id FROM nodes) THEN [links]
        WHEN starts_with(trim(links), '[') THEN CAST(trim(links) AS VARCHAR[])
        ELSE regexp_split_to_array(trim(links), '\s*[,;|]\s*')
    END) AS dst
    FROM nodes
"""


def typed_edges(edges: pa.Table) -> pa.Table:
    """A weight that is not given is null."""
    weights = _weights(edges["weight"]) if "weight" in edges.column_names else pa.nulls(len(edges), pa.float32())
    return pa.table([text_column(edges, "src"), text_column(edges, "dst"), weights], schema=EDGES)


def listed_edges(ids: pa.ChunkedArray, links: pa.ChunkedArray) -> pa.Table:
    """In a text cell, a list is in brackets, or has commas, semicolons or bars between its ids."""
    if pa.types.is_nested(links.type):
        edges = pa.table({"src": ids.take(pc.list_parent_indices(links)), "dst": pc.list_flatten(links)})
    else:
        try:
            with duckdb.connect() as database:
                database.register("nodes", pa.table({"id": ids, "links": links.cast(pa.large_string())}))
                edges = database.sql(_LISTS).to_arrow_table()
        except duckdb.Error as error:
            raise GclrError(f"The column of links must hold lists of ids: {first_line(error)}") from error
    edges = typed_edges(edges)
    return edges.filter(pc.not_equal(edges["dst"], ""))


def link(ids: pa.ChunkedArray, parts: Sequence[pa.Table], weighted: bool = True) -> tuple[sp.csr_array, EdgeCounts]:
    edges = pa.concat_tables([EDGES.empty_table(), *parts])
    if not len(edges):
        return sp.csr_array((len(ids), len(ids)), dtype=np.float32), EdgeCounts()
    sources, targets = (rows_of(edges[end], ids.combine_chunks()).to_numpy() for end in ("src", "dst"))
    known = (sources >= 0) & (targets >= 0)
    if not known.any():
        raise GclrError(
            "No edge joins two node ids: "
            f"the first edge is {edges['src'][0].as_py()!r} to {edges['dst'][0].as_py()!r}, "
            f"and the first node id is {ids[0].as_py()!r}."
        )
    weights = edges["weight"].fill_null(1).to_numpy()
    used = known & (weights > 0)
    sources, targets, weights = sources[used], targets[used], weights[used]
    adjacency = _weighted(sources, targets, weights, len(ids)) if weighted else undirected(sources, targets, len(ids))
    kept, self_loops = adjacency.nnz // 2, int((sources == targets).sum())
    repeated, weightless = len(sources) - self_loops - kept, int(known.sum() - used.sum())
    return adjacency, EdgeCounts(kept, int((~known).sum()), self_loops, repeated, weightless)


def _weighted(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, node_count: int) -> sp.csr_array:
    """Repeats add up, but the two directions do not: many tables list each link once from each end.

    The mean weight is made 1, so that the unit does not matter.
    """
    distinct = sources != targets
    ends, scale = (sources[distinct], targets[distinct]), weights.max(initial=np.finfo(np.float32).tiny)
    directed = sp.csr_array((weights[distinct] / scale, ends), shape=(node_count, node_count))
    adjacency = sp.csr_array(directed.maximum(directed.T))
    adjacency.sort_indices()
    adjacency.data /= adjacency.data.mean(dtype=np.float64) if adjacency.nnz else 1
    return adjacency


def _weights(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    problem = "An edge's weight must be a number of 0 or more, without separators for thousands"
    try:
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            # A comma is a decimal mark, unless three digits follow: 1,200 could be either.
            cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), r"^(\d+),(\d{1,2}|\d{4,})$", r"\1.\2")
            cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(["", *MISSING])), None, cells)
        weights = cells.cast(pa.float32(), safe=False)
    except pa.ArrowException as error:
        raise GclrError(f"{problem}: {first_line(error)}. To ignore the weights, give --weight-column none.") from error
    if len(bad := weights.filter(pc.invert(pc.and_(pc.is_finite(weights), pc.greater_equal(weights, 0))))):
        raise GclrError(f"{problem}, not {bad[0].as_py():g}. To ignore the weights, give --weight-column none.")
    return weights
