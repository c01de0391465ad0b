"""What one source says about some nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gclr.codebook import Codebook, spoken
from gclr.errors import GclrError
from gclr.feedback.answers import NO_ANSWER
from gclr.graph.beliefs import Beliefs

MAX_CLASSES = 2000


@dataclass(frozen=True)
class Evidence:
    nodes: np.ndarray  # sorted
    said: Beliefs  # a row for each of them

    @classmethod
    def certain(cls, nodes: np.ndarray, classes: np.ndarray, class_count: int) -> "Evidence":
        """Rows whose class is NO_ANSWER are left out."""
        known = classes != NO_ANSWER
        return cls(nodes[known], Beliefs.certain(classes[known], class_count))

    def __len__(self) -> int:
        return len(self.nodes)

    def within(self, block: slice) -> slice:
        """The rows about this block of nodes."""
        return slice(*np.searchsorted(self.nodes, [block.start, block.stop]))

    def column(self, node_count: int) -> np.ndarray:
        """The class of every node, or NO_ANSWER."""
        classes = np.full(node_count, NO_ANSWER)
        classes[self.nodes] = self.said.best
        return classes


def check_codebook(codebook: Codebook) -> None:
    if not 2 <= len(codebook.classes) <= MAX_CLASSES:
        raise GclrError(f"label takes from 2 to {MAX_CLASSES:,} classes; the codebook has {len(codebook.classes):,}.")
    spelling: dict[str, str] = {}
    for name in codebook.names:
        if (other := spelling.setdefault(spoken(name), name)) != name:
            raise GclrError(f"The classes {other!r} and {name!r} read the same. Merge them, or rename one.")


def classes_named(labels: Sequence[str | None], codebook: Codebook) -> np.ndarray:
    """Each label's place in the codebook, whatever its case; NO_ANSWER for none, or one that is not there."""
    places = {spoken(name): place for place, name in enumerate(codebook.names)}
    found = {label: places.get(spoken(label), NO_ANSWER) if label else NO_ANSWER for label in set(labels)}
    return np.array([found[label] for label in labels], int)
