"""Each node's likeliest classes. With many classes, this takes the place of a nodes × classes matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gclr.io.shards import node_blocks


@dataclass(frozen=True)
class Beliefs:
    classes: np.ndarray  # [nodes, kept], the chosen one and then the likeliest first
    probabilities: np.ndarray  # [nodes, kept]; they need not sum to 1, if classes were left out
    class_count: int

    @classmethod
    def empty(cls, node_count: int, class_count: int, kept: int) -> "Beliefs":
        shape = (node_count, min(kept, class_count))
        return cls(np.empty(shape, np.int16), np.empty(shape, np.float32), class_count)

    @classmethod
    def collect(cls, rows: Callable[[slice], np.ndarray], node_count: int, class_count: int, kept: int) -> "Beliefs":
        """`rows` gives the probabilities of all classes, for one block of nodes at a time."""
        beliefs = cls.empty(node_count, class_count, kept)
        for block in node_blocks(node_count):
            beliefs.put(block, rows(block))
        return beliefs

    @classmethod
    def of(cls, probabilities: np.ndarray) -> "Beliefs":
        return cls.collect(probabilities.__getitem__, len(probabilities), *[probabilities.shape[1]] * 2)

    @classmethod
    def certain(cls, classes: np.ndarray, class_count: int) -> "Beliefs":
        return cls(classes[:, None].astype(np.int16), np.ones((len(classes), 1), np.float32), class_count)

    @classmethod
    def joined(cls, parts: Sequence["Beliefs"]) -> "Beliefs":
        columns = (np.concatenate([getattr(each, name) for each in parts]) for name in ("classes", "probabilities"))
        return cls(next(columns), next(columns), parts[0].class_count)

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, nodes: np.ndarray | slice) -> np.ndarray:
        """[nodes, classes], with 0 for the classes left out."""
        classes = self.classes[nodes]
        rows = np.zeros((len(classes), self.class_count), np.float32)
        np.put_along_axis(rows, classes, self.probabilities[nodes], axis=1)
        return rows

    @property
    def best(self) -> np.ndarray:
        return self.classes[:, 0].astype(np.int64)

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities[:, 0]

    def decided(self, is_multi_label: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each node's labels, as in `gclr.evidence.sets`, and the chance that just those are right."""
        if not is_multi_label:
            return self.classes[:, :1], self.confidence
        is_label = (self.probabilities >= 0.5) | (np.arange(self.classes.shape[1]) == 0)
        chances = np.where(is_label, self.probabilities, 1 - self.probabilities)
        # Where they add up to 1, the classes exclude each other, and a rival's chance must not count twice.
        surplus = (self.probabilities.sum(1) - 1).clip(0)
        confidence = np.where(
            is_label.sum(1) > 1, chances.prod(1), np.maximum(chances[:, 0] - surplus, chances.prod(1))
        )
        return np.where(is_label, self.classes, -1), confidence

    def of_rows(self, nodes: np.ndarray | slice) -> "Beliefs":
        return Beliefs(self.classes[nodes], self.probabilities[nodes], self.class_count)

    def put(self, nodes: np.ndarray | slice, rows: np.ndarray, first: np.ndarray | None = None) -> None:
        """`first` is a class for each row that leads, however likely it is."""
        merit = rows if first is None else rows + 2 * Beliefs.certain(first, self.class_count)[:]
        ranked = likeliest(merit, self.classes.shape[1])
        self.classes[nodes], self.probabilities[nodes] = ranked, np.take_along_axis(rows, ranked, axis=1)

    def with_class_for(self, chosen: np.ndarray) -> "Beliefs":
        """With one more class, which the `chosen` rows are sure to be of."""
        beliefs = Beliefs(self.classes.copy(), self.probabilities * ~chosen[:, None], self.class_count + 1)
        beliefs.classes[chosen, 0], beliefs.probabilities[chosen, 0] = self.class_count, 1
        return beliefs

    def with_neighbours(self, adjacency: sp.csr_array, others: "Beliefs", share: float) -> "Beliefs":
        """Each node's probabilities mixed with the weighted mean of its neighbours' among `others`, if it has any."""
        node_count, kept = self.classes.shape
        starts, shape = np.arange(0, others.classes.size + 1, kept), (len(others), self.class_count)
        theirs = sp.csr_array((others.probabilities.ravel(), others.classes.ravel(), starts), shape)

        def mixed(block: slice) -> np.ndarray:
            links = adjacency[block]
            degree, around = links.sum(1)[:, None], (links @ theirs).toarray()
            return np.where(degree > 0, (1 - share) * self[block] + share * around / degree.clip(1e-9), self[block])

        return Beliefs.collect(mixed, node_count, self.class_count, kept)


def likeliest(rows: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` highest values, the highest first."""
    if count >= rows.shape[1]:
        return np.argsort(-rows, axis=1, kind="stable")
    top = np.sort(np.argpartition(-rows, count, axis=1)[:, :count], axis=1)
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(rows, top, axis=1), axis=1, kind="stable"), axis=1)
