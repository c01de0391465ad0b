"""A node's labels as a row of classes: the main one first, and filled up with -1. With one label, it has one column."""

import numpy as np

from gclr.io.arrays import widened


def are_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In any order."""
    first, second = widened(first, second.shape[1]), widened(second, first.shape[1])
    return np.asarray((np.sort(first, axis=1) == np.sort(second, axis=1)).all(1))


def indicators(sets: np.ndarray, class_count: int) -> np.ndarray:
    """[rows, classes]"""
    rows = np.zeros((len(sets), class_count + 1), np.float32)
    np.put_along_axis(rows, sets.astype(np.int64), 1, axis=1)
    return rows[:, :-1]


def mapped(sets: np.ndarray, places: np.ndarray | list[int]) -> np.ndarray:
    """With each class replaced by its entry of `places`, and a repeat or a -1 taken out."""
    rows = np.append(places, -1).astype(np.int16)[sets]
    for column in range(1, rows.shape[1]):
        rows[(rows[:, :column] == rows[:, column, None]).any(1), column] = -1
    return np.take_along_axis(rows, np.argsort(rows < 0, axis=1, kind="stable"), axis=1)
