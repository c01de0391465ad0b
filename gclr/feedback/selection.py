"""Which nodes to spend the budget on."""

import numpy as np
from scipy.special import entr
from sklearn.linear_model import Ridge

from gclr.graph.beliefs import Beliefs
from gclr.graph.kmeans import cells, kmeans
from gclr.graph.linalg import row_blocks, row_sample
from gclr.graph.views import Views

_CENTRES_PER_CELL = 500
_FEWEST_COVERED, _COVERED_PER_PICK = 50_000, 50  # a sample of that many shows every region


def select_nodes(
    strategy: str,
    count: int,
    candidates: np.ndarray,
    beliefs: Beliefs,
    embedding: np.ndarray,
    seed: int,
    clarity: np.ndarray | None = None,
) -> np.ndarray:
    """Up to `count` of the candidates, sorted. Given each node's `clarity`, covering avoids a region's less clear."""
    if count >= len(candidates) or count == 0:
        return candidates[:count]
    if strategy == "cover":
        candidates = candidates[row_sample(len(candidates), max(_FEWEST_COVERED, _COVERED_PER_PICK * count), seed)]
        chosen = _covering(embedding[candidates], count, seed, None if clarity is None else clarity[candidates])
    else:
        shuffled = np.random.default_rng(seed).permutation(len(candidates))  # also breaks ties
        doubt = _doubt(strategy, beliefs.probabilities[candidates[shuffled]])
        chosen = shuffled[np.argsort(-doubt, kind="stable")[:count]]
    return np.sort(candidates[chosen])


def text_clarity(views: Views) -> np.ndarray:
    """How well each node's text fits what its place in the graph predicts. Models misread the texts that do not."""
    rows = row_sample(len(views.features), _FEWEST_COVERED)
    regression = Ridge(alpha=10).fit(views.diffused[rows], views.features[rows])
    clarity = np.empty(len(views.features), np.float32)
    for block in row_blocks(*views.features.shape):
        features = views.features[block]
        clarity[block] = (regression.predict(views.diffused[block]).reshape(features.shape) * features).sum(1)
    return clarity


def _doubt(strategy: str, probabilities: np.ndarray) -> np.ndarray:
    if strategy == "random":
        return np.zeros(len(probabilities))
    if strategy == "entropy":
        return entr(probabilities).sum(1)
    first, second = probabilities[:, :2].T
    return {"least_confidence": -first, "margin": second - first}[strategy]


def _covering(points: np.ndarray, count: int, seed: int, clarity: np.ndarray | None) -> np.ndarray:
    """The point nearest to each of `count` k-means centres, so that every region is asked about."""
    regions = cells(points, _CENTRES_PER_CELL * len(points) // count, seed)
    quotas = np.diff(np.cumsum([0, *map(len, regions)]) * count // len(points))
    chosen = []
    for members, quota in zip(regions, quotas, strict=True):
        if quota:
            centres, nearest = kmeans(points[members], quota, seed, max_steps=10)
            distance = ((points[members] - centres[nearest]) ** 2).sum(1)
            if clarity is not None:
                usual = np.bincount(nearest, clarity[members], quota) / np.bincount(nearest, minlength=quota).clip(1)
                distance[clarity[members] < usual[nearest]] = np.inf
            by_distance = np.argsort(distance, kind="stable")
            chosen.append(members[by_distance[np.unique(nearest[by_distance], return_index=True)[1]]])
    covering = np.concatenate(chosen)
    # Identical points leave some centres empty.
    spare = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(points)), covering))
    return np.concatenate([covering, spare[: count - len(covering)]])
