"""Which labelled nodes are fitted on, which validate, and which are held out to be scored."""

from dataclasses import dataclass

import numpy as np

from gclr.codebook import spoken
from gclr.errors import GclrError
from gclr.io.graph import Graph

MAX_CLASSES = 200
_MAX_NAME_CHARACTERS = 200
_PARTS = {
    **dict.fromkeys(("train", "training", "fit"), "fit"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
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

    def accuracy(self, predicted: np.ndarray) -> float | None:
        """`predicted` has a class for each of these nodes."""
        return float((predicted == self.classes).mean()) if len(self) else None


@dataclass(frozen=True)
class Split:
    """Held-out nodes come without their labels, so that nothing which learns can read them."""

    names: list[str]
    fit: Labelled
    validation: Labelled
    held_out: np.ndarray
    spare: Labelled  # validation rows beyond those that are tried, each at the cost of a call a step

    @property
    def learned_from(self) -> Labelled:
        return self.fit + self.validation + self.spare


def split_labels(graph: Graph, per_class: int, most_validation: int, seed: int) -> Split:
    if graph.given_labels is None:
        raise GclrError("learn needs a `label` column with some rows filled. Without labels, use gclr cluster.")
    labels, random = np.array([label or "" for label in graph.given_labels], object), np.random.default_rng(seed)
    parts = _parts(graph, labels != "")
    if parts is None:
        parts = np.where(labels == "", "", "fit").astype(object)
        if (labels != "").all():
            parts[_turn_in_class(labels, random) >= per_class] = "test"
    names = _checked_names(labels[parts == "fit"], labels[parts == "validation"])
    if not (parts == "validation").any():
        parts[_drawn_for_validation(np.flatnonzero(parts == "fit"), labels, random)[:most_validation]] = "validation"
    parts[random.permutation(np.flatnonzero(parts == "validation"))[most_validation:]] = "spare"
    number = {name: index for index, name in enumerate(names)}
    fit, validation, spare = (
        Labelled(nodes, np.array([number[label] for label in labels[nodes]], int))
        for nodes in (np.flatnonzero(parts == part) for part in ("fit", "validation", "spare"))
    )
    return Split(names, fit, validation, np.flatnonzero(parts == "test"), spare)


def class_by_class(labelled: Labelled, random: np.random.Generator) -> np.ndarray:
    """An order of the rows in which the classes take turns."""
    return np.lexsort((random.random(len(labelled)), _turn_in_class(labelled.classes, random)))


def _parts(graph: Graph, labelled: np.ndarray) -> np.ndarray | None:
    """What the `split` column makes of each labelled row. Blank ones are fitted on, unless others are marked for it."""
    if graph.given_splits is None:
        return None
    said = np.where(labelled, np.array([(value or "").lower() for value in graph.given_splits], object), "")
    if unknown := sorted(set(said) - {"", *_PARTS}):
        raise GclrError(f"The `split` column takes train, validation or test, not {unknown[0]!r}.")
    parts = np.array([_PARTS.get(value, "") for value in said], object)
    parts[labelled & (parts == "")] = "test" if (parts == "fit").any() else "fit"
    return parts


def _checked_names(fit_labels: np.ndarray, validation_labels: np.ndarray) -> list[str]:
    names = sorted({*fit_labels, *validation_labels})
    if not len(fit_labels):
        raise GclrError("No labelled row is left to learn from: the `split` column marks none as train.")
    if len(set(fit_labels)) < 2:
        raise GclrError(f"learn needs examples of two classes or more, but all are of {fit_labels[0]!r}.")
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
