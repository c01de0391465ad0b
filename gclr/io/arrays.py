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
