"""Simulated answers, made from the true labels, that are wrong in chosen ways."""

from collections.abc import Callable

import numpy as np

# (class of each node, text features, random generator) -> an answer for each node
Simulator = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
_WEAK_ACCURACY = 0.45


def _right(share: float) -> Simulator:
    def answer(classes: np.ndarray, _features: np.ndarray, random: np.random.Generator) -> np.ndarray:
        count = classes.max() + 1
        wrong = (classes + random.integers(1, count, len(classes))) % count
        return np.where(random.random(len(classes)) < share, classes, wrong)

    return answer


def _likeness(classes: np.ndarray, features: np.ndarray) -> np.ndarray:
    """[nodes, classes]: the cosine between each text and each class's mean text."""
    centres = np.stack([features[classes == index].mean(0) for index in range(classes.max() + 1)])
    return features @ (centres / np.linalg.norm(centres, axis=1, keepdims=True)).T


def _weak(classes: np.ndarray, features: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """When wrong, it names the other class that the text is most like."""
    likeness = _likeness(classes, features)
    likeness[np.arange(len(classes)), classes] = -np.inf
    return np.where(random.random(len(classes)) < _WEAK_ACCURACY, classes, likeness.argmax(1))


def _noisy_reader(classes: np.ndarray, features: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A text classifier, with as much noise on its scores as makes it weak."""
    likeness = _likeness(classes, features)
    noise = random.gumbel(size=likeness.shape)
    readers = [(likeness + scale * noise).argmax(1) for scale in np.geomspace(0.01, 2, 40)]
    return min(readers, key=lambda answers: abs((answers == classes).mean() - _WEAK_ACCURACY))


def _merged(classes: np.ndarray, _features: np.ndarray, _random: np.random.Generator) -> np.ndarray:
    """Always right, except that it takes the two largest classes for one."""
    second, first = np.argsort(np.bincount(classes))[-2:]
    return np.where(classes == second, first, classes)


SIMULATORS: dict[str, Simulator] = {
    "always right": _right(1.0),
    "70% right": _right(0.7),
    "weak": _weak,
    "noisy reader": _noisy_reader,
    "two classes merged": _merged,
    "random": lambda classes, _features, random: random.integers(classes.max() + 1, size=len(classes)),
    "one for all": lambda classes, _features, _random: np.zeros_like(classes),
}
