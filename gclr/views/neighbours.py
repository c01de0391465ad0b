"""The most similar points, by FAISS."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import faiss
import numpy as np
import scipy.sparse as sp

from gclr.settings.method import METHOD
from gclr.views.linalg import unit_rows

faiss.cvar.distance_compute_blas_threshold = 20  # or a block of queries is compared one by one, three times as slowly
if sys.platform == "darwin":  # there FAISS and torch each bring an OpenMP, and crash if both start threads
    faiss.omp_set_num_threads(1)


@dataclass(frozen=True)
class Search:
    """By dot product. It is exact, unless it has `cells`: then only the points of the nearest few are compared."""

    points: np.ndarray
    cells: np.ndarray | None = None

    def nearest(self, queries: np.ndarray, count: int) -> np.ndarray:
        """[queries, count], the nearest first."""
        if not len(queries):  # FAISS would divide by zero
            return np.empty((0, count), np.int64)
        found = self._index.search(np.ascontiguousarray(queries, np.float32), count)[1]
        return np.where(found < 0, found[:, :1].clip(0), found)

    @cached_property
    def _index(self) -> Any:
        flat = faiss.IndexFlatIP(self.points.shape[1])
        index: Any = flat
        if self.cells is not None:
            flat.add(self.cells)
            index = faiss.IndexIVFFlat(flat, flat.d, len(self.cells), faiss.METRIC_INNER_PRODUCT)
            index.nprobe = METHOD.searched_cells
        index.add(np.ascontiguousarray(self.points, np.float32))
        return index


def find_cells(points: np.ndarray) -> np.ndarray | None:
    """Their centres, for a `Search` by many queries. None if the points are few enough to compare with all."""
    if len(points) <= METHOD.most_searched_exactly:
        return None
    kmeans = faiss.Kmeans(points.shape[1], METHOD.search_cells, niter=10, spherical=True, min_points_per_centroid=1)
    kmeans.train(points)
    return np.asarray(kmeans.centroids)


def nearest_neighbours(features: np.ndarray, count: int) -> sp.csr_array:
    """Link each node to its `count` most similar ones."""
    points = unit_rows(features)
    nearest = Search(points, find_cells(points)).nearest(
        points, min(count + 1, len(points))
    )  # each node also finds itself
    return undirected(np.arange(len(points)).repeat(nearest.shape[1]), nearest.ravel(), len(points))


def neighbour_count(node_count: int, wanted: int) -> int:
    """In a small graph, that many neighbours would reach across clusters."""
    return max(1, min(wanted, node_count // 15))


def undirected(sources: np.ndarray, targets: np.ndarray, node_count: int) -> sp.csr_array:
    """The symmetric binary adjacency of these pairs, without self-loops."""
    distinct = sources != targets
    rows = np.concatenate([sources[distinct], targets[distinct]])
    columns = np.concatenate([targets[distinct], sources[distinct]])
    adjacency = sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(node_count, node_count))
    adjacency.data[:] = 1
    return adjacency
