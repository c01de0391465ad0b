"""What was said about the nodes that were asked about, whoever said it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

NO_ANSWER = -1


@dataclass(frozen=True)
class Answers:
    """One row an asked node. A model's labels are cluster numbers; a table's index its `label_names`."""

    nodes: np.ndarray
    labels: np.ndarray  # NO_ANSWER where the model abstained or failed
    confidence: np.ndarray  # NaN where unknown
    pairs: np.ndarray  # [rows, 2]: of a triplet, the sample preferred and the other; else NO_ANSWER
    label_names: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls,
        nodes: np.ndarray,
        labels: np.ndarray,
        confidence: np.ndarray | None = None,
        pairs: np.ndarray | None = None,
        label_names: tuple[str, ...] | None = None,
    ) -> "Answers":
        confidence = np.full(len(nodes), np.nan) if confidence is None else confidence
        pairs = np.full((len(nodes), 2), NO_ANSWER) if pairs is None else pairs
        return cls(nodes, labels, confidence, pairs, label_names)

    @classmethod
    def none(cls) -> "Answers":
        return cls.of(np.array([], int), np.array([], int))

    def __len__(self) -> int:
        return len(self.nodes)

    def then(self, later: "Answers") -> "Answers":
        nodes, labels, confidence, pairs = map(np.concatenate, zip(self._columns, later._columns, strict=True))
        return Answers(nodes, labels, confidence, pairs, later.label_names)

    def where(self, keep: np.ndarray) -> "Answers":
        nodes, labels, confidence, pairs = (column[keep] for column in self._columns)
        return Answers(nodes, labels, confidence, pairs, self.label_names)

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.nodes, self.labels, self.confidence, self.pairs

    @property
    def samples(self) -> np.ndarray:
        """The other nodes that triplets showed."""
        return self.pairs[self.pairs != NO_ANSWER]

    def within(self, rows: np.ndarray) -> "Answers":
        """With each node numbered by its place in the sorted `rows`."""
        pairs = np.where(self.pairs == NO_ANSWER, NO_ANSWER, np.searchsorted(rows, self.pairs))
        return replace(self, nodes=np.searchsorted(rows, self.nodes), pairs=pairs)

    def given(self) -> "Answers":
        return self.where(self.labels != NO_ANSWER)

    def clusters_meant(self, clusters: np.ndarray, cluster_count: int) -> np.ndarray:
        """[rows, clusters]: which clusters each answer speaks for. Every row must have an answer.

        A table's labels are matched to clusters one to one, on these rows alone. Whatever is left over on either side
        joins what it overlaps most, so a label that spans two clusters merges neither into the other.
        """
        if self.label_names is None:
            return np.eye(cluster_count, dtype=bool)[self.labels]
        used, label = np.unique(self.labels, return_inverse=True)
        overlap = np.zeros((len(used), cluster_count))
        np.add.at(overlap, (label, clusters[self.nodes]), 1)
        meant = np.zeros_like(overlap, dtype=bool)
        meant[linear_sum_assignment(overlap, maximize=True)] = True
        spare_labels = np.flatnonzero(~meant.any(1))
        spare_clusters = np.flatnonzero(~meant.any(0) & overlap.any(0))
        meant[spare_labels, overlap[spare_labels].argmax(1)] = True
        meant[overlap[:, spare_clusters].argmax(0), spare_clusters] = True
        return meant[label]


def confident(confidence: np.ndarray, percentile: float) -> np.ndarray:
    """Which rows reach this percentile of confidence: 80 keeps the top fifth. Unknown confidence passes."""
    unknown = np.isnan(confidence)
    return unknown if unknown.all() else unknown | (confidence >= np.nanpercentile(confidence, percentile))
