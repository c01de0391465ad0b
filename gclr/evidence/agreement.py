"""Agreement between two labellings, beyond what their classes' frequencies would give."""

import numpy as np

from gclr.settings.method import METHOD


def kappa(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Cohen's kappa, and its standard error. Where both always say the same one class, it is 0."""
    count, agreed = len(first), int((first == second).sum())
    chance = float(np.bincount(first, minlength=second.max() + 1)[second].mean() / count)
    smoothed, room = (agreed + 1) / (count + 2), max(1 - chance, 1e-3)
    return (agreed / count - chance) / room, float(np.sqrt(smoothed * (1 - smoothed) / count) / room)


def corroboration(classes: np.ndarray, clusters: np.ndarray) -> float:
    """From 0 to 1: how surely the classes are the graph's own clusters, which are numbered alike."""
    return float(np.clip(kappa(classes, clusters)[0] / METHOD.corroborating_kappa, 0, 1) ** METHOD.corroboration_power)
