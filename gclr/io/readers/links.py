"""From an edges table, or a column of lists, to pairs of ids."""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError, first_line
from gclr.io.readers.columns import MISSING, text_column
from gclr.io.readers.database import database

EDGES = pa.schema({"src": pa.large_string(), "dst": pa.large_string(), "weight": pa.float32()})
_LISTS = r"""
    SELECT src, unnest(CASE
        WHEN dst IN (SELECT id FROM nodes) THEN [dst]
        WHEN starts_with(trim(dst), '[') THEN CAST(trim(dst) AS VARCHAR[])
        ELSE regexp_split_to_array(trim(dst), '\s*[,;|]\s*')
    END) AS dst
    FROM cells
"""


def typed_edges(edges: pa.Table) -> pa.Table:
    """A weight that is not given is 1."""
    weights = _weights(edges["weight"]) if "weight" in edges.column_names else pa.nulls(len(edges), pa.float32())
    return pa.table([text_column(edges, "src"), text_column(edges, "dst"), weights.fill_null(1)], schema=EDGES)


def nested_edges(ids: pa.ChunkedArray, lists: pa.ChunkedArray) -> pa.Table:
    return _filled(pa.table({"src": ids.take(pc.list_parent_indices(lists)), "dst": pc.list_flatten(lists)}))


def written_lists(ids: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.Table:
    """As edges whose `dst` is a whole cell, for `split_lists`."""
    return _filled(pa.table({"src": ids, "dst": cells.cast(pa.large_string())}))


def split_lists(cells: pa.Table, ids: pa.ChunkedArray) -> pa.Table:
    """A list is in brackets, or has commas, semicolons or bars between its ids, unless it is one of these `ids`."""
    try:
        with database() as connection:
            connection.register("cells", cells).register("nodes", pa.table({"id": ids}))
            return _filled(connection.sql(_LISTS).to_arrow_table())
    except duckdb.Error as error:
        raise GclrError(f"The column of links must hold lists of ids: {first_line(error)}") from error


def _filled(edges: pa.Table) -> pa.Table:
    edges = typed_edges(edges)
    return edges.filter(pc.not_equal(edges["dst"], ""))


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
