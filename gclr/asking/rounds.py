"""How a budget is spent: first on nodes that cover the graph, then, round by round, on doubtful ones of many kinds."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gclr.asking.selection import covering, select_nodes
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted
from gclr.io.caches import Cache
from gclr.settings import AskingSettings
from gclr.settings.method import METHOD
from gclr.views.linalg import row_blocks, row_sample, unit_rows
from gclr.views.views import Views

_SMALLEST_ROUND, _FEWEST_COVERING = 5, 20
_TRIAL = 40  # nodes, on which a doubted model shows what it can do
_FEWEST_SCORED, _SCORED_PER_PICK = 30_000, 20
_FEW_ANSWERS, _RARE_SHARE = 3, 0.2
_LEARNED_SHARE = 0.1  # of a class with hardly an answer, the prior knows more than what was learned
_COVER_COLUMNS = 64

# The likeliest classes of these nodes, as things stand.
Predict = Callable[[np.ndarray], Beliefs]


def round_sizes(settings: AskingSettings, budget: int, candidate_count: int, class_count: int) -> list[int]:
    """With a budget for every candidate, there is nothing to pick."""
    is_adaptive = settings.query == "adaptive"
    count = settings.rounds or (
        (settings.most_rounds or METHOD.rounds) if is_adaptive and budget < candidate_count else 1
    )
    if settings.rounds or count == 1:
        return [len(part) for part in np.array_split(range(budget), count) if len(part)]
    first = min(max(round(METHOD.cover_share * budget), class_count, _FEWEST_COVERING), budget)
    later = np.array_split(range(budget - first), int(np.clip((budget - first) // _SMALLEST_ROUND, 1, count - 1)))
    return [size for size in (first, *map(len, later)) if size]


@dataclass
class Rounds:
    settings: AskingSettings
    budget: int
    candidates: np.ndarray
    class_count: int
    is_doubted: bool = False
    memory: Cache | None = None  # of the picks: a repeat that gets further answers must not spend the budget anew
    done: int = 0
    stopped_early: bool = False
    _sizes: list[int] = field(init=False)
    _covering_rounds: int = 1

    def __post_init__(self) -> None:
        self._sizes = sizes = round_sizes(self.settings, self.budget, len(self.candidates), self.class_count)
        is_count_set = self.settings.rounds or self.settings.most_rounds
        if self.is_doubted and self._may_stop and not is_count_set and sizes and sizes[0] > _TRIAL:
            self._sizes, self._covering_rounds = [_TRIAL, sizes[0] - _TRIAL, *sizes[1:]], 2

    @property
    def left(self) -> int:
        return 0 if self.stopped_early else len(self._sizes) - self.done

    def pick(self, views: Views, fitted: Fitted, predict: Predict) -> np.ndarray:
        """The next round's nodes, sorted."""
        key = str(self.done)
        if self.memory is not None and (remembered := self.memory.get([key])):
            return np.frombuffer(remembered[key], "<i8").astype(int)
        nodes = self._choose(views, fitted, predict)
        if self.memory is not None:
            self.memory.put({key: nodes.astype("<i8").tobytes()})
        return nodes

    def end_round(self, fitted: Fitted) -> None:
        self.done += 1
        self.stopped_early = bool(self.left) and self._may_stop and fitted.trust.useless

    def _choose(self, views: Views, fitted: Fitted, predict: Predict) -> np.ndarray:
        query, count, seed = self.settings.query, self._sizes[self.done], self.settings.seed + self.done
        unasked = np.setdiff1d(self.candidates, fitted.evidence.asked().nodes)
        if count >= len(unasked):
            return unasked

        def points(nodes: np.ndarray) -> np.ndarray:
            """Both what a text says itself and where it lies in the graph."""
            width = max(_COVER_COLUMNS, self.class_count)
            return np.hstack([unit_rows(views.features[nodes, :width]), views.coarse(width, nodes)])

        if query != "adaptive" or self.done < self._covering_rounds:
            return select_nodes("cover" if query == "adaptive" else query, count, unasked, predict, points, seed)
        scored = unasked[row_sample(len(unasked), max(_FEWEST_SCORED, _SCORED_PER_PICK * count), seed)]
        beliefs = predict(scored)
        rare = _of_rare_classes(views, fitted, scored, beliefs, int(np.ceil(_RARE_SHARE * count)))
        margins = np.where(np.isin(scored, rare), np.inf, beliefs.probabilities[:, 0] - beliefs.probabilities[:, 1])
        # Answers are least right on doubtful nodes, so a source that has little say goes on covering the graph.
        pool = METHOD.doubtful_per_pick * count if fitted.trust.weight >= 0.5 else len(scored)
        doubtful = np.argsort(margins, kind="stable")[: min(pool, len(scored) - len(rare))]
        return np.union1d(rare, scored[doubtful[covering(points(scored[doubtful]), count - len(rare), seed)]])

    @property
    def _may_stop(self) -> bool:
        """Whoever pays for every node wants every answer."""
        return self.budget < len(self.candidates) and self.settings.trust is None


def _of_rare_classes(views: Views, fitted: Fitted, nodes: np.ndarray, beliefs: Beliefs, most: int) -> np.ndarray:
    """The likeliest nodes of the classes that hardly any answer names. Doubt alone would never lead there."""
    model, evidence = fitted.model, fitted.evidence
    counts = np.bincount(evidence.answered().then(evidence.given()).labels, minlength=model.class_count)
    order = np.lexsort((np.random.default_rng(len(evidence)).random(len(counts)), counts))
    rare = order[counts[order] < _FEW_ANSWERS][:most]
    if not len(rare):
        return nodes[:0]
    chances = np.vstack(
        [
            (model.prior.probabilities(views, nodes[rows]) + _LEARNED_SHARE * beliefs[rows])[:, rare]
            for rows in row_blocks(len(nodes), model.class_count)
        ]
    )
    return np.unique(nodes[np.argsort(-chances, axis=0, kind="stable")[: most // len(rare)]])
