"""Small dense operations on node features, on the GPU when there is one."""

import numpy as np
import torch

from gclr.hardware import sparse_device


def tensor(array: np.ndarray) -> torch.Tensor:
    """Arrays from Ray's object store are read-only, which torch does not support."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(sparse_device())


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    return (matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-6)).astype(np.float32)


def principal_components(matrix: np.ndarray, count: int) -> np.ndarray:
    """The centred rows in the basis of their `count` strongest directions."""
    centred = matrix - matrix.mean(0)
    _, directions = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    return centred @ directions[:, ::-1][:, :count].astype(np.float32)
