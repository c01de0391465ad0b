"""The graph that every command works on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gclr.io.texts import Texts


@dataclass(frozen=True)
class EdgeCounts:
    """What became of the rows of the edge table."""

    kept: int = 0
    unknown_id: int = 0
    self_loops: int = 0
    repeated: int = 0
    weightless: int = 0


@dataclass(frozen=True)
class Graph:
    """Nodes are numbered by their row. `adjacency` is symmetric, with an empty diagonal and a mean weight of 1."""

    ids: list[str]
    text: Texts
    adjacency: sp.csr_array
    edge_counts: EdgeCounts
    given_labels: list[str | None] | None = None
    embedding: np.ndarray | None = None
    given_splits: list[str | None] | None = None
    id_dtype: str | None = None  # of a caller's whole numbers, in which results give the ids back

    def __len__(self) -> int:
        return len(self.ids)

    def texts(self, nodes: Sequence[int] | np.ndarray | None = None) -> list[str]:
        return list(self.text if nodes is None else self.text.of(nodes))

    def nodes_with_text(self) -> np.ndarray:
        return self.text.filled()

    def neighbours(self, node: int) -> np.ndarray:
        return self.adjacency.indices[self.adjacency.indptr[node] : self.adjacency.indptr[node + 1]]

    def describe(self) -> str:
        counts = self.edge_counts
        reasons = {
            "to unknown ids": counts.unknown_id,
            "self-loops": counts.self_loops,
            "of weight 0": counts.weightless,
        }
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        merged = f" Repeated edges merged: {counts.repeated:,}." if counts.repeated else ""
        return f"{len(self):,} nodes, {counts.kept:,} links.{merged}" + (
            f" Edges dropped: {dropped}." if dropped else ""
        )

    def digest(self) -> str:
        """A hash of the content, whatever file format it came in."""
        digest = hashlib.sha256()
        for column in (self.ids, self.text, self.given_labels or [], self.given_splits or []):
            for value in column:
                digest.update(ascii(value).encode())
        for array in (self.adjacency.indptr, self.adjacency.indices):
            digest.update(array.astype(np.int64).data)
        if (self.adjacency.data != 1).any():
            digest.update(self.adjacency.data.data)
        if self.embedding is not None:
            digest.update(np.ascontiguousarray(self.embedding).data)
        return digest.hexdigest()


def undirected(sources: np.ndarray, targets: np.ndarray, node_count: int) -> sp.csr_array:
    """The symmetric binary adjacency of these pairs, without self-loops."""
    distinct = sources != targets
    rows = np.concatenate([sources[distinct], targets[distinct]])
    columns = np.concatenate([targets[distinct], sources[distinct]])
    adjacency = sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(node_count, node_count))
    adjacency.data[:] = 1
    return adjacency
