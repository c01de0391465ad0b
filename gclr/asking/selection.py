"""Which nodes to spend the budget on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, Model
from gclr.evidence.prior import Prior
from gclr.settings.method import METHOD
from gclr.views.hardware import one_blas_thread
from gclr.views.kmeans import cells, kmeans
from gclr.views.linalg import row_blocks, unit_rows
from gclr.views.views import Views

_CENTRES_PER_CELL = 500
_FEWEST_COVERED, _COVERED_PER_PICK = 50_000, 50  # a sample of that many shows every region
_FEWEST_SCORED, _SCORED_PER_PICK = 30_000, 20
_FEW_ANSWERS, _RARE_SHARE = 3, 0.2
_LEARNED_SHARE = 0.1  # of a class with hardly an answer, the prior knows more than what was learned
_COVER_COLUMNS = 64

# The likeliest classes of these nodes, which have these views, as things stand.
Predict = Callable[[np.ndarray, Views], Beliefs]


@dataclass(frozen=True)
class Picker:
    """One round's way to pick among any candidates. It can be sent to another process."""

    strategy: str
    seed: int
    predict: Predict
    prior: Prior
    class_count: int
    rare_classes: np.ndarray  # that hardly any answer names, the rarest first
    is_trusted: bool
    is_multi_label: bool
    doubtful_per_pick: int = METHOD.doubtful_per_pick

    @classmethod
    def of(cls, strategy: str, seed: int, fitted: Fitted, predict: Predict) -> "Picker":
        model = fitted.model
        named = fitted.settled.then(fitted.evidence.taught()).sets
        counts = np.bincount(named[named >= 0], minlength=model.class_count)
        order = np.lexsort((np.random.default_rng(len(fitted.evidence)).random(len(counts)), counts))
        rare = order[counts[order] < _FEW_ANSWERS]
        facts = (fitted.trust.weight >= 0.5, fitted.evidence.is_multi_label)
        return cls(strategy, seed, predict, model.prior, model.class_count, rare, *facts)

    def pool_size(self, count: int) -> float:
        """The candidates that are worth a look, to pick that many."""
        if self.strategy == "adaptive":
            return max(_FEWEST_SCORED, _SCORED_PER_PICK * count)
        return max(_FEWEST_COVERED, _COVERED_PER_PICK * count) if self.strategy in ("cover", "random") else np.inf

    def __call__(self, candidates: np.ndarray, views: Views, count: int) -> np.ndarray:
        """The places of `count` of them."""
        if self.strategy == "cover":
            return covering(self._points(views), count, self.seed)
        if self.strategy == "adaptive":
            return self._doubtful_and_varied(views, self.predict(candidates, views), count)
        shuffled = np.random.default_rng(self.seed).permutation(len(candidates))  # also breaks ties
        if self.strategy != "random":
            doubt = _doubt(self.strategy, self.predict(candidates, views).probabilities)
            shuffled = shuffled[np.argsort(-doubt[shuffled], kind="stable")]
        return shuffled[:count]

    def _doubtful_and_varied(self, views: Views, beliefs: Beliefs, count: int) -> np.ndarray:
        rare = self._of_rare_classes(views, beliefs, int(np.ceil(_RARE_SHARE * count)))
        margins = beliefs.probabilities[:, 0] - beliefs.probabilities[:, 1]
        if self.is_multi_label:  # two likely classes are no rivals there
            margins = beliefs.decided(True)[1]
        margins[rare] = np.inf
        # Answers are least right on doubtful nodes, so a source that has little say goes on covering the graph.
        pool = self.doubtful_per_pick * count if self.is_trusted else len(views)
        doubtful = np.argsort(margins, kind="stable")[: min(pool, len(views) - len(rare))]
        return np.union1d(rare, doubtful[covering(self._points(views.take(doubtful)), count - len(rare), self.seed)])

    def _of_rare_classes(self, views: Views, beliefs: Beliefs, most: int) -> np.ndarray:
        """Their likeliest nodes. Doubt alone would never lead there."""
        if not len(rare := self.rare_classes[:most]):
            return np.array([], int)
        chances = np.vstack(
            [
                (self.prior.probabilities(views.take(rows)) + _LEARNED_SHARE * beliefs[rows])[:, rare]
                for rows in row_blocks(len(views), self.class_count)
            ]
        )
        return np.unique(np.argsort(-chances, axis=0, kind="stable")[: most // len(rare)])

    def _points(self, views: Views) -> np.ndarray:
        """Both what a text says itself and where it lies in the graph."""
        width = max(_COVER_COLUMNS, self.class_count)
        return np.hstack([unit_rows(views.features[:, :width]), views.coarse(width)])


def by_model(model: Model, kept: int, _nodes: np.ndarray, views: Views) -> Beliefs:
    """A `Predict`, once the first two are bound."""
    return model.beliefs(views, kept)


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
