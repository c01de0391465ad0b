"""How a budget is spent: first on nodes that cover the graph, then, round by round, on doubtful ones of many kinds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from gclr.asking.selection import Picker, Predict
from gclr.evidence.model import Fitted
from gclr.io.caches import Cache, content_key
from gclr.settings import AskingSettings
from gclr.settings.method import METHOD

_SMALLEST_ROUND, _FEWEST_COVERING, _MOST_COVERING = 5, 20, 1000
_BATCH_GROWTH = 3
_TRIAL = 40  # nodes, on which a doubted model shows what it can do


def round_sizes(
    settings: AskingSettings,
    budget: int,
    candidate_count: int,
    class_count: int,
    sample: int = 0,
    most: int | None = None,
) -> list[int]:
    """With a budget for every candidate, there is nothing to pick."""
    is_adaptive = settings.query == "adaptive"
    count = settings.rounds or (
        (most or settings.most_rounds or METHOD.rounds) if is_adaptive and budget < candidate_count else 1
    )
    if sample and (settings.rounds or count == 1):
        return [sample, *_even_parts(budget - sample, max(count - 1, 1))]
    if settings.rounds or count == 1:
        return _even_parts(budget, count)
    first = sample or min(max(round(METHOD.cover_share * budget), class_count, _FEWEST_COVERING), budget)
    later = _even_parts(budget - first, int(np.clip((budget - first) // _SMALLEST_ROUND, 1, count - 1)))
    return [size for size in (first, *later) if size]


def _even_parts(total: int, count: int) -> list[int]:
    return [total // count + (part < total % count) for part in range(min(count, total))]


@dataclass
class Rounds:
    settings: AskingSettings
    budget: int
    candidate_count: int
    class_count: int
    is_doubted: bool = False
    memory: Cache | None = None  # of the picks: a repeat that gets further answers must not spend the budget anew
    sample: int = 0  # of discovery: the size of a first round that covers the graph, whatever the `query`
    most: int | None = None  # rounds, if the settings' round trips are not all left
    is_covered: bool = False  # by earlier evidence, so that even the first round is for doubtful nodes
    done: int = 0
    stopped_early: bool = False
    _sizes: list[int] = field(init=False)
    _covering_rounds: int = 1

    def __post_init__(self) -> None:
        self._sizes = sizes = round_sizes(
            self.settings, self.budget, self.candidate_count, self.class_count, self.sample, self.most
        )
        is_count_set = self.settings.rounds or self.settings.most_rounds
        if self.is_doubted and self._may_stop and not is_count_set and sizes and sizes[0] > _TRIAL:
            self._sizes, self._covering_rounds = [_TRIAL, sizes[0] - _TRIAL, *sizes[1:]], 2

    @property
    def left(self) -> int:
        return 0 if self.stopped_early else len(self._sizes) - self.done

    def size_for_target(self, spent: int) -> int:
        """A large graph is learned from a tiny share, so its rounds grow from few. Batch files make each one slow."""
        first = min(METHOD.first_round_share * self.candidate_count, _MOST_COVERING)
        later = min(METHOD.later_round_share * self.candidate_count, spent / 2)
        size = max(later, _SMALLEST_ROUND) if spent else max(first, self.class_count, _FEWEST_COVERING)
        return math.ceil(size * (_BATCH_GROWTH if self.settings.batch else 1))

    def pick(
        self,
        fitted: Fitted,
        predict: Predict,
        among_all: Callable[[Picker, int], np.ndarray],
        size: int | None = None,
    ) -> np.ndarray:
        """The next round's nodes, sorted. `among_all` has the picker pick that many of the graph's unasked nodes."""
        key, query = content_key(self.done, self.sample), self.settings.query
        if self.memory is not None and (remembered := self.memory.get([key])):
            return np.frombuffer(remembered[key], "<i8").astype(int)
        covers = (query == "adaptive" and not self.is_covered) or (self.sample and query != "random")
        strategy = "cover" if covers and self.done < self._covering_rounds else query
        picker = Picker.of(strategy, self.settings.seed + self.done, fitted, predict)
        if size is not None:  # towards a target, where an answer's own correction counts too
            picker = replace(picker, doubtful_per_pick=METHOD.doubtful_per_pick_for_target)
        nodes = among_all(picker, size or self._sizes[self.done])
        if self.memory is not None:
            self.memory.put({key: nodes.astype("<i8").tobytes()})
        return nodes

    def end_round(self, fitted: Fitted) -> None:
        self.done += 1
        self.stopped_early = bool(self.left) and self._may_stop and fitted.trust.useless

    @property
    def _may_stop(self) -> bool:
        """Whoever pays for every node wants every answer."""
        return self.budget < self.candidate_count and self.settings.trust is None
