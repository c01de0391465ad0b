"""Seeded k-means, and the coarse cells that make searches among many points cheap."""

import warnings
from collections.abc import Iterable

import numpy as np
import torch
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning

from gclr.views.hardware import on_cpu_if_out_of_memory, sparse_device
from gclr.views.linalg import row_blocks, tensor

_FIT_POINTS_PER_CENTRE = 500
_MIN_FIT_POINTS = 10_000
_TOLERANCE = 1e-4  # of the points' variance, as in scikit-learn


@on_cpu_if_out_of_memory
def kmeans(points: np.ndarray, count: int, seed: int, max_steps: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """The centres, fitted on a sample where the points are many, and each point's nearest one."""
    sample_size = max(_MIN_FIT_POINTS, _FIT_POINTS_PER_CENTRE * count)
    sample = points
    if len(points) > sample_size:
        sample = points[np.random.default_rng(seed).choice(len(points), sample_size, replace=False)]
    # The seeding computes in float64, and would convert the points again for every centre.
    first = sample[kmeans_plusplus(sample.astype(np.float64), count, random_state=seed)[1]]
    if sparse_device().type == "cuda":
        centres = lloyd(tensor(sample), tensor(first), max_steps)
        return centres.numpy(force=True), _nearest(tensor(points), centres).numpy(force=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than centres: some stay empty
        model = KMeans(count, init=first, max_iter=max_steps).fit(sample)
    return model.cluster_centers_, model.predict(points)


def tightest_kmeans(points: np.ndarray, count: int, seeds: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    runs = (kmeans(points, count, seed) for seed in seeds)
    return min(runs, key=lambda run: ((points - run[0][run[1]]) ** 2).sum())


def lloyd(points: torch.Tensor, centres: torch.Tensor, max_steps: int) -> torch.Tensor:
    """scikit-learn's iteration, on any device. A centre that no point is nearest to stays where it is."""
    settled = _TOLERANCE * points.var(0, correction=0).mean()
    for _ in range(max_steps):
        nearest = _nearest(points, centres)
        sizes = torch.bincount(nearest, minlength=len(centres))[:, None]
        # Unlike index_add_, this sums in a fixed order on CUDA, so a seed repeats its result.
        sums = torch.zeros_like(centres).index_put_((nearest,), points, accumulate=True)
        before, centres = centres, torch.where(sizes > 0, sums / sizes.clamp(min=1), centres)
        if (centres - before).square().sum() <= settled:
            break
    return centres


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


def _nearest(points: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    lengths = centres.square().sum(1)
    blocks = row_blocks(len(points), len(centres))
    return torch.cat([torch.addmm(lengths, points[rows], centres.T, alpha=-2).argmin(1) for rows in blocks])
