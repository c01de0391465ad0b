"""Seeded k-means, and the coarse cells that make searches among many points cheap."""

import warnings
from collections.abc import Iterable

import numpy as np

from gclr.views.hardware import on_cpu_if_out_of_memory, one_thread, uses_cuda
from gclr.views.linalg import row_sample, tensor

_FIT_POINTS_PER_CENTRE = 500
_MIN_FIT_POINTS = 10_000
_MIN_SEEDING_POINTS, _SEEDING_POINTS_PER_CENTRE = 5000, 20
_WORTH_A_GPU = 2000  # points


@on_cpu_if_out_of_memory
def kmeans(points: np.ndarray, count: int, seed: int, max_steps: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """The centres, fitted on a sample where the points are many, and each point's nearest one."""
    from sklearn.cluster import KMeans, kmeans_plusplus
    from sklearn.exceptions import ConvergenceWarning

    sample_size = max(_MIN_FIT_POINTS, _FIT_POINTS_PER_CENTRE * count)
    sample = points
    if len(points) > sample_size:
        sample = points[np.random.default_rng(seed).choice(len(points), sample_size, replace=False)]
    # The seeding computes in float64, and would convert the points again for every centre.
    seeds = sample[row_sample(len(sample), max(_MIN_SEEDING_POINTS, _SEEDING_POINTS_PER_CENTRE * count), seed)]
    first = seeds[kmeans_plusplus(seeds.astype(np.float64), count, random_state=seed)[1]]
    if len(points) >= _WORTH_A_GPU and uses_cuda():
        from gclr.views.kmeans_on_gpu import lloyd, nearest_centres

        centres = lloyd(tensor(sample), tensor(first), max_steps)
        return centres.numpy(force=True), nearest_centres(tensor(points), centres).numpy(force=True)
    # Its sums round by the number of threads, which would follow from whether torch was imported before it.
    with warnings.catch_warnings(), one_thread():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than centres: some stay empty
        model = KMeans(count, init=first, max_iter=max_steps).fit(sample)
    return model.cluster_centers_, model.predict(points)


def tightest_kmeans(points: np.ndarray, count: int, seeds: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    runs = (kmeans(points, count, seed) for seed in seeds)
    return min(runs, key=lambda run: ((points - run[0][run[1]]) ** 2).sum())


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
