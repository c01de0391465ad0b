"""Which nodes to spend the budget on."""

import numpy as np
from scipy.special import entr

from gclr.graph.kmeans import cells, kmeans

_CENTRES_PER_CELL = 500


def select_nodes(
    strategy: str, count: int, candidates: np.ndarray, probabilities: np.ndarray, embedding: np.ndarray, seed: int
) -> np.ndarray:
    """Up to `count` of the candidates, sorted."""
    if count >= len(candidates) or count == 0:
        return candidates[:count]
    if strategy == "cover":
        chosen = _covering(embedding[candidates], count, seed)
    else:
        shuffled = np.random.default_rng(seed).permutation(len(candidates))  # also breaks ties
        doubt = _doubt(strategy, probabilities[candidates[shuffled]])
        chosen = shuffled[np.argsort(-doubt, kind="stable")[:count]]
    return np.sort(candidates[chosen])


def _doubt(strategy: str, probabilities: np.ndarray) -> np.ndarray:
    if strategy == "random":
        return np.zeros(len(probabilities))
    if strategy == "entropy":
        return entr(probabilities).sum(1)
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return {"least_confidence": -first, "margin": second - first}[strategy]


def _covering(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The point nearest to each of `count` k-means centres, so that every region is asked about."""
    regions = cells(points, _CENTRES_PER_CELL * len(points) // count, seed)
    quotas = np.diff(np.cumsum([0, *map(len, regions)]) * count // len(points))
    chosen = []
    for members, quota in zip(regions, quotas, strict=True):
        if quota:
            centres, nearest = kmeans(points[members], quota, seed, max_steps=10)
            by_distance = np.argsort(((points[members] - centres[nearest]) ** 2).sum(1), kind="stable")
            chosen.append(members[by_distance[np.unique(nearest[by_distance], return_index=True)[1]]])
    covering = np.concatenate(chosen)
    # Identical points leave some centres empty.
    spare = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(points)), covering))
    return np.concatenate([covering, spare[: count - len(covering)]])
