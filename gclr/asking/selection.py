"""Which nodes to spend the budget on."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from gclr.evidence.beliefs import Beliefs
from gclr.views.hardware import one_blas_thread
from gclr.views.kmeans import cells, kmeans
from gclr.views.linalg import row_sample

_CENTRES_PER_CELL = 500
_FEWEST_COVERED, _COVERED_PER_PICK = 50_000, 50  # a sample of that many shows every region


def select_nodes(
    strategy: str,
    count: int,
    candidates: np.ndarray,
    predict: Callable[[np.ndarray], Beliefs],
    points: Callable[[np.ndarray], np.ndarray],
    seed: int,
) -> np.ndarray:
    """Up to `count` of the candidates, sorted. The functions take nodes, and are called only if they are needed."""
    if count >= len(candidates) or count == 0:
        return candidates[:count]
    if strategy == "cover":
        candidates = candidates[row_sample(len(candidates), max(_FEWEST_COVERED, _COVERED_PER_PICK * count), seed)]
        return np.sort(candidates[covering(points(candidates), count, seed)])
    shuffled = np.random.default_rng(seed).permutation(candidates)  # also breaks ties
    if strategy != "random":
        shuffled = shuffled[np.argsort(-_doubt(strategy, predict(shuffled).probabilities), kind="stable")]
    return np.sort(shuffled[:count])


def _doubt(strategy: str, probabilities: np.ndarray) -> np.ndarray:
    if strategy == "entropy":
        return entr(probabilities).sum(1)
    first, second = probabilities[:, :2].T
    return {"least_confidence": -first, "margin": second - first}[strategy]


@one_blas_thread()
def covering(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The point nearest to each of `count` k-means centres, so that every region is asked about."""
    if count == 0:
        return np.array([], int)
    regions = cells(points, _CENTRES_PER_CELL * len(points) // count, seed)
    quotas = np.diff(np.cumsum([0, *map(len, regions)]) * count // len(points))
    chosen = []
    for members, quota in zip(regions, quotas, strict=True):
        if quota:
            centres, nearest = kmeans(points[members], quota, seed, max_steps=10)
            by_distance = np.argsort(((points[members] - centres[nearest]) ** 2).sum(1), kind="stable")
            chosen.append(members[by_distance[np.unique(nearest[by_distance], return_index=True)[1]]])
    picked = np.concatenate(chosen)
    # Identical points leave some centres empty.
    spare = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(points)), picked))
    return np.concatenate([picked, spare[: count - len(picked)]])
