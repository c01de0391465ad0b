"""Which nodes to spend the budget on."""

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.linear_model import Ridge

from gclr.graph.beliefs import Beliefs
from gclr.graph.kmeans import cells, kmeans
from gclr.graph.linalg import row_blocks, row_sample
from gclr.graph.views import Views

_CENTRES_PER_CELL = 500
_FEWEST_COVERED, _COVERED_PER_PICK = 50_000, 50  # a sample of that many shows every region


def select_nodes(
    strategy: str, count: int, candidates: np.ndarray, beliefs: Beliefs, embedding: np.ndarray, seed: int
) -> np.ndarray:
    """Up to `count` of the candidates, sorted."""
    if count >= len(candidates) or count == 0:
        return candidates[:count]
    if strategy == "cover":
        candidates = candidates[row_sample(len(candidates), max(_FEWEST_COVERED, _COVERED_PER_PICK * count), seed)]
        chosen = _covering(embedding[candidates], count, seed)
    else:
        shuffled = np.random.default_rng(seed).permutation(len(candidates))  # also breaks ties
        doubt = _doubt(strategy, beliefs.probabilities[candidates[shuffled]])
        chosen = shuffled[np.argsort(-doubt, kind="stable")[:count]]
    return np.sort(candidates[chosen])


def clearer_nodes(views: Views, candidates: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The candidates less each group's least clear third, if that leaves room to choose `count`.

    A text is clear if it is what its place in the graph predicts. Models misread the others most.
    """
    if 3 * count > len(candidates):
        return candidates
    rows = row_sample(len(views.features), _FEWEST_COVERED)
    regression = Ridge(alpha=10).fit(views.diffused[rows], views.features[rows])
    clarity = np.empty(len(candidates), np.float32)
    for block in row_blocks(len(candidates), views.features.shape[1]):
        features, place = views.features[candidates[block]], views.diffused[candidates[block]]
        clarity[block] = (regression.predict(place).reshape(features.shape) * features).sum(1)
    return candidates[pd.Series(clarity).groupby(groups[candidates]).rank("first", pct=True).to_numpy() > 1 / 3]


def _doubt(strategy: str, probabilities: np.ndarray) -> np.ndarray:
    if strategy == "random":
        return np.zeros(len(probabilities))
    if strategy == "entropy":
        return entr(probabilities).sum(1)
    first, second = probabilities[:, :2].T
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
