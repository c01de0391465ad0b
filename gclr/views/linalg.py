"""Small dense operations on node features, on the GPU when there is one."""

from typing import TYPE_CHECKING

import numpy as np

from gclr.views.hardware import sparse_device

if TYPE_CHECKING:
    import torch

_CELLS_PER_BLOCK, _ROWS_PER_BLOCK = 2**23, 2**15


def tensor(array: np.ndarray) -> "torch.Tensor":
    """Arrays from Ray's object store are read-only, which torch does not support."""
    import torch

    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(sparse_device())


def row_blocks(row_count: int, width: int) -> list[slice]:
    """Slices of rows, so small that the copies which arithmetic makes of one do not count."""
    step = min(max(1, _CELLS_PER_BLOCK // width), _ROWS_PER_BLOCK)
    return [slice(first, min(first + step, row_count)) for first in range(0, row_count, step)]


def row_sample(row_count: int, most: int, seed: int = 0) -> np.ndarray:
    """All rows, or a random `most` of them, in order."""
    if row_count <= most:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, most, replace=False))


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    return (matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-6)).astype(np.float32, copy=False)


def group_means(points: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Zero for an empty group."""
    sums = np.zeros((count, points.shape[1]), np.float32)
    np.add.at(sums, groups, points)
    return sums / np.bincount(groups, minlength=count).clip(1)[:, None].astype(np.float32)


def principal_axes(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and their `count` strongest directions as columns."""
    centre = matrix.mean(0, dtype=np.float64).astype(np.float32)
    centred = (matrix[block] - centre for block in row_blocks(*matrix.shape))
    spread = sum((rows.T @ rows).astype(np.float64) for rows in centred)
    return centre, np.linalg.eigh(spread)[1][:, ::-1][:, :count].astype(np.float32)
