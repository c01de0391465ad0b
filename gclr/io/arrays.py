"""NumPy's and SciPy's matrices as columns of Arrow tables, and back, without copies where that is possible."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp


def table_of(columns: Mapping[str, Any]) -> pa.Table:
    """A sparse matrix takes two columns: `name` for the places in each row, and `name_weights`."""
    arrays: dict[str, Any] = {}
    for name, values in columns.items():
        if sp.issparse(values):
            starts = pa.array(values.indptr, pa.int64())
            arrays[name] = pa.LargeListArray.from_arrays(starts, values.indices.astype(np.int32, copy=False))
            arrays[f"{name}_weights"] = pa.LargeListArray.from_arrays(starts, values.data.astype("f4", copy=False))
        elif isinstance(values, np.ndarray) and values.ndim == 2:
            arrays[name] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        else:
            arrays[name] = values
    return pa.table(arrays)


def array(table: pa.Table, name: str) -> np.ndarray:
    """It may be read-only."""
    column = table[name]
    if pa.types.is_fixed_size_list(column.type):
        return pc.list_flatten(column).to_numpy().reshape(len(column), column.type.list_size)
    return column.to_numpy()


def sparse(table: pa.Table, name: str, width: int) -> sp.csr_array:
    """Without a column of weights, they are all 1."""
    places, weighted = pc.list_flatten(table[name]).to_numpy(), f"{name}_weights"
    starts = np.concatenate([[0], pc.list_value_length(table[name]).to_numpy().cumsum()]).astype(np.int32)
    has_weights = weighted in table.column_names
    weights = pc.list_flatten(table[weighted]).to_numpy() if has_weights else np.ones(len(places), np.float32)
    return sp.csr_array((weights, places, starts), (len(table), width), copy=True)


def named(numbers: Any, names: Any) -> pa.Array:
    """The name at each place; null for -1."""
    numbers = np.asarray(numbers, np.int64)
    return pa.array(names, pa.string()).take(pa.array(numbers, mask=numbers < 0))


def grouped(groups: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each value, in order, with the places that hold it."""
    order = np.argsort(groups, kind="stable")
    values, firsts = np.unique(groups[order], return_index=True)
    return list(zip(values.tolist(), np.split(order, firsts[1:]), strict=False))


def places_in(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of each wanted value in the sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)


def with_columns(table: pa.Table, columns: Mapping[str, Any] | pa.Table) -> pa.Table:
    """Each takes the place of the one of its name, or else comes last."""
    own = columns if isinstance(columns, pa.Table) else table_of(columns)
    return pa.table({name: each[name] for each in (table, own) for name in each.column_names})


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With just those columns; one that it lacks is null."""
    columns = (table[each.name] if each.name in table.column_names else pa.nulls(len(table)) for each in schema)
    return pa.table([column.cast(each.type) for column, each in zip(columns, schema, strict=True)], schema=schema)


def lists_of(padded: np.ndarray, names: Any = None) -> pa.ListArray:
    """Each row's values that are not -1, or the names at those places."""
    starts, values = np.append(0, (padded >= 0).sum(1).cumsum()), padded[padded >= 0].astype(np.int64)
    return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), values if names is None else named(values, names))


def padded(lists: pa.Array | pa.ChunkedArray, values: np.ndarray | None = None) -> np.ndarray:
    """[rows, the longest], filled up with -1. `values` stand in for those of the lists, one after another."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = np.full((len(lengths), lengths.max(initial=1)), -1, np.int16)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = pc.list_flatten(lists).to_numpy() if values is None else values
    return rows


def widened(rows: np.ndarray, width: int) -> np.ndarray:
    return np.pad(rows, [(0, 0), (0, max(width - rows.shape[1], 0))], constant_values=-1)
