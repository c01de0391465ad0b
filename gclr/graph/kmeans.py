"""Seeded k-means, and the coarse cells that make searches among many points cheap."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

_FIT_POINTS_PER_CENTRE = 500
_MIN_FIT_POINTS = 10_000


def kmeans(points: np.ndarray, count: int, seed: int, max_steps: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """The centres, fitted on a sample where the points are many, and each point's nearest one."""
    sample_size = max(_MIN_FIT_POINTS, _FIT_POINTS_PER_CENTRE * count)
    sample = points
    if len(points) > sample_size:
        sample = points[np.random.default_rng(seed).choice(len(points), sample_size, replace=False)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than centres: some stay empty
        model = KMeans(count, n_init=1, max_iter=max_steps, random_state=seed).fit(sample)
    return model.cluster_centers_, model.predict(points)


def cells(points: np.ndarray, max_size: int, seed: int = 0) -> list[np.ndarray]:
    """Split the points into compact groups of at most `max_size`."""
    done, waiting = [], [np.arange(len(points))]
    while waiting:
        members = waiting.pop()
        if len(members) <= max_size:
            done.append(members)
            continue
        _, nearest = kmeans(points[members], min(8, -(-len(members) // max_size)), seed, max_steps=10)
        parts = [members[nearest == cell] for cell in np.unique(nearest)]
        waiting += parts if len(parts) > 1 else np.array_split(members, 2)
    return done
