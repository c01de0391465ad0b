"""Which labelled nodes are fitted on, which validate, and which are held out to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gclr.codebook import spoken
from gclr.errors import GclrError
from gclr.evidence.table import GIVEN, Evidence
from gclr.io.arrays import array
from gclr.io.graph import Graph

MAX_CLASSES = 200
_MAX_NAME_CHARACTERS = 200
_FIT, _VALIDATION, _TEST, _SPARE = range(4)
_PARTS = {
    **dict.fromkeys(("train", "training", "fit"), _FIT),
    **dict.fromkeys(("val", "valid", "validation", "dev"), _VALIDATION),
    **dict.fromkeys(("test", "testing"), _TEST),
}


@dataclass(frozen=True)
class Labelled:
    nodes: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.nodes)

    def __add__(self, other: "Labelled") -> "Labelled":
        return Labelled(np.concatenate([self.nodes, other.nodes]), np.concatenate([self.classes, other.classes]))

    def where(self, keep: np.ndarray) -> "Labelled":
        return Labelled(self.nodes[keep], self.classes[keep])

    def as_evidence(self) -> Evidence:
        return Evidence.of(self.nodes, self.classes, GIVEN)

    def accuracy(self, predicted: np.ndarray) -> float | None:
        """`predicted` has a class for each of these nodes."""
        return float((predicted == self.classes).mean()) if len(self) else None


@dataclass(frozen=True)
class Split:
    """Held-out nodes are only counted, so that nothing which learns can read their labels."""

    names: list[str]
    fit: Labelled
    validation: Labelled
    held_out: int
    spare: Labelled  # validation rows beyond those that are tried, each at the cost of a call a step

    @property
    def learned_from(self) -> Labelled:
        return self.fit + self.validation + self.spare


def split_labels(graph: Graph, given: pa.Table, per_class: int, most_validation: int, seed: int) -> Split:
    """`given` has the `node`, `label` and `split` of each node that has a label."""
    if not len(given):
        raise GclrError("learn needs a `label` column with some rows filled. Without labels, use gclr cluster.")
    nodes, labels, splits = (array(given, name) for name in ("node", "label", "split"))
    parts, random = _parts(graph.split_names, splits), np.random.default_rng(seed)
    if not graph.split_names and len(nodes) == len(graph):
        parts[_turn_in_class(labels, random) >= per_class] = _TEST
    learned = np.unique(labels[parts != _TEST])
    names = _checked_names([graph.label_names[at] for at in learned], labels[parts == _FIT], graph.label_names)
    if not (parts == _VALIDATION).any():
        parts[_drawn_for_validation(np.flatnonzero(parts == _FIT), labels, random)[:most_validation]] = _VALIDATION
    parts[random.permutation(np.flatnonzero(parts == _VALIDATION))[most_validation:]] = _SPARE
    fit, validation, spare = (
        Labelled(nodes[parts == part], np.searchsorted(learned, labels[parts == part]))
        for part in (_FIT, _VALIDATION, _SPARE)
    )
    return Split(names, fit, validation, int((parts == _TEST).sum()), spare)


def class_by_class(labelled: Labelled, random: np.random.Generator) -> np.ndarray:
    """An order of the rows in which the classes take turns."""
    return np.lexsort((random.random(len(labelled)), _turn_in_class(labelled.classes, random)))


def _parts(split_names: Sequence[str], splits: np.ndarray) -> np.ndarray:
    """What the `split` column makes of each labelled row. Blank ones are fitted on, unless others are marked for it."""
    if unknown := sorted({split_names[at].lower() for at in np.unique(splits[splits >= 0])} - set(_PARTS)):
        raise GclrError(f"The `split` column takes train, validation or test, not {unknown[0]!r}.")
    parts = np.array([*(_PARTS.get(name.lower(), -1) for name in split_names), -1], np.int8)[splits]
    parts[parts < 0] = _TEST if (parts == _FIT).any() else _FIT
    return parts


def _checked_names(names: list[str], fit_labels: np.ndarray, label_names: Sequence[str]) -> list[str]:
    if not len(fit_labels):
        raise GclrError("No labelled row is left to learn from: the `split` column marks none as train.")
    if (fit_labels == fit_labels[0]).all():
        raise GclrError(f"learn needs examples of two classes or more, but all are of {label_names[fit_labels[0]]!r}.")
    if len(names) > MAX_CLASSES:
        raise GclrError(f"The `label` column has {len(names):,} classes; learn takes up to {MAX_CLASSES}.")
    spelling: dict[str, str] = {}
    for name in names:
        if len(name) > _MAX_NAME_CHARACTERS:
            raise GclrError(
                f"The label {name[:40]!r}… is over {_MAX_NAME_CHARACTERS} characters; a class needs a name."
            )
        if (other := spelling.setdefault(spoken(name), name)) != name:
            raise GclrError(f"The labels {other!r} and {name!r} read the same. Merge them, or rename one.")
    return names


def _drawn_for_validation(nodes: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A third of each class, so a class with one example keeps it for fitting."""
    _, classes, sizes = np.unique(labels[nodes], return_inverse=True, return_counts=True)
    drawn = nodes[_turn_in_class(classes, random) < (sizes[classes] + 1) // 3]
    return random.permutation(drawn)


def _turn_in_class(classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each row's place in a shuffle of its own class."""
    _, codes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    order = np.lexsort((random.random(len(codes)), codes))
    turns = np.empty(len(codes), int)
    turns[order] = np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes[order]]
    return turns
