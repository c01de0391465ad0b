"""The evidence: one row for each thing that was said about a node, whoever said it."""

from dataclasses import dataclass, fields, replace

import numpy as np

NO_ANSWER = -1
GIVEN = 0  # the round of a given label
CHECK = -1  # the round of an answer about a node that has a given label; it only serves to judge its source


@dataclass(frozen=True)
class Evidence:
    """A run has two sources: its given labels, and the one model or table that it asks in rounds 1, 2 and so on."""

    nodes: np.ndarray
    labels: np.ndarray  # places among the classes; NO_ANSWER where the model abstained or failed
    rounds: np.ndarray
    confidence: np.ndarray  # as the source stated it; NaN where unknown
    pairs: np.ndarray  # [rows, 2]: of a triplet, the sample preferred and the other; else NO_ANSWER

    @classmethod
    def of(
        cls,
        nodes: np.ndarray,
        labels: np.ndarray,
        round_number: int = 1,
        confidence: np.ndarray | None = None,
        pairs: np.ndarray | None = None,
    ) -> "Evidence":
        confidence = np.full(len(nodes), np.nan) if confidence is None else confidence
        pairs = np.full((len(nodes), 2), NO_ANSWER) if pairs is None else pairs
        return cls(nodes, labels, np.full(len(nodes), round_number), confidence, pairs)

    @classmethod
    def none(cls) -> "Evidence":
        return cls.of(np.array([], int), np.array([], int))

    def __len__(self) -> int:
        return len(self.nodes)

    def then(self, later: "Evidence") -> "Evidence":
        return Evidence(*map(np.concatenate, zip(self._columns, later._columns, strict=True)))

    def where(self, keep: np.ndarray) -> "Evidence":
        return Evidence(*(column[keep] for column in self._columns))

    def given(self) -> "Evidence":
        return self.where(self.rounds == GIVEN)

    def asked(self) -> "Evidence":
        return self.where(self.rounds > GIVEN)

    def answered(self) -> "Evidence":
        return self.where((self.rounds > GIVEN) & (self.labels != NO_ANSWER))

    def column(self, node_count: int) -> np.ndarray:
        """The label of every node, or NO_ANSWER."""
        labels = np.full(node_count, NO_ANSWER)
        labels[self.nodes] = self.labels
        return labels

    @property
    def samples(self) -> np.ndarray:
        """The other nodes that triplets showed."""
        return self.pairs[self.pairs != NO_ANSWER]

    def within(self, rows: np.ndarray) -> "Evidence":
        """With each node numbered by its place in the sorted `rows`."""
        pairs = np.where(self.pairs == NO_ANSWER, NO_ANSWER, np.searchsorted(rows, self.pairs))
        return replace(self, nodes=np.searchsorted(rows, self.nodes), pairs=pairs)

    @property
    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, each.name) for each in fields(self)]
