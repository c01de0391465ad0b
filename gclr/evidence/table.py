"""The evidence: one row for each thing that was said about a node, whoever said it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from gclr.io.arrays import places_in, widened

NO_ANSWER = -1
GIVEN = 0  # the round of a given label
CHECK = -1  # the round of an answer about a node that has a given label; it only serves to judge its source
TAUGHT = -2  # the round of a person's correction: it is learned from, but is no fair sample and so judges no source


@dataclass(frozen=True)
class Evidence:
    """A run has two sources: its given labels, and the one model or table that it asks in rounds 1, 2 and so on."""

    nodes: np.ndarray
    labels: np.ndarray  # places among the classes; NO_ANSWER where the model abstained or failed
    rounds: np.ndarray
    confidence: np.ndarray  # as the source stated it; NaN where unknown
    pairs: np.ndarray  # [rows, 2]: of a triplet, the sample preferred and the other; else NO_ANSWER
    further: np.ndarray  # [rows, any]: the labels after the first, and NO_ANSWER. No column unless there may be several

    @classmethod
    def of(
        cls,
        nodes: np.ndarray,
        labels: np.ndarray,
        round_number: int = 1,
        confidence: np.ndarray | None = None,
        pairs: np.ndarray | None = None,
    ) -> "Evidence":
        """`labels` has one for each node, or else a row as in `gclr.evidence.sets`."""
        sets = labels[:, None] if labels.ndim == 1 else labels
        confidence = np.full(len(nodes), np.nan) if confidence is None else confidence
        pairs = np.full((len(nodes), 2), NO_ANSWER, np.int32) if pairs is None else pairs
        return cls(
            nodes, sets[:, 0].astype(int), np.full(len(nodes), round_number, np.int16), confidence, pairs, sets[:, 1:]
        )

    @classmethod
    def none(cls) -> "Evidence":
        return cls.of(np.array([], int), np.array([], int))

    def __len__(self) -> int:
        return len(self.nodes)

    def then(self, later: "Evidence") -> "Evidence":
        width = max(self.further.shape[1], later.further.shape[1])
        both = (replace(each, further=widened(each.further, width))._columns for each in (self, later))
        return Evidence(*map(np.concatenate, zip(*both, strict=True)))

    def where(self, keep: np.ndarray) -> "Evidence":
        return Evidence(*(column[keep] for column in self._columns))

    def given(self) -> "Evidence":
        return self.where(self.rounds == GIVEN)

    def taught(self) -> "Evidence":
        return self.where(self.rounds == TAUGHT)

    def asked(self) -> "Evidence":
        return self.where(self.rounds > GIVEN)

    def answered(self) -> "Evidence":
        return self.where((self.rounds > GIVEN) & (self.labels != NO_ANSWER))

    def rows_of(self, nodes: np.ndarray) -> np.ndarray:
        """The first row about each node, or -1."""
        known, rows = self._by_node
        places = places_in(known, nodes)
        return np.where(places < 0, -1, rows[places]) if len(self) else places

    def labels_of(self, nodes: np.ndarray) -> np.ndarray:
        return self.values_of(self.labels, nodes, NO_ANSWER)

    def values_of(self, column: np.ndarray, nodes: np.ndarray, missing: float) -> np.ndarray:
        rows = self.rows_of(nodes)
        return np.where(rows < 0, missing, column[rows]) if len(self) else np.full(len(nodes), missing)

    @cached_property
    def _by_node(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.nodes, return_index=True)

    @property
    def is_answer(self) -> np.ndarray:
        return self.rounds > GIVEN

    @property
    def is_multi_label(self) -> bool:
        return self.further.shape[1] > 0

    @property
    def sets(self) -> np.ndarray:
        return np.column_stack([self.labels, self.further]).astype(np.int16)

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
