"""How much the codebook's wording and the answers weigh, beside given labels, which weigh 1 each."""

from dataclasses import dataclass

from gclr.feedback.trust import Trust
from gclr.graph.link_weight import ramp

# Each pair runs from a run with nothing to rely on, to one with fully trusted answers or many given labels.
_WORDING_PER_CLASS = (12.0, 1.0)
_RIDGE = (8.0, 1.5)
_DETAIL = 0.6
_DOUBTED_ANSWERS_PER_CLASS = 40  # a weak model repeats its errors, so more of its answers weigh no more in all
_LABELS_PER_CLASS = 5  # that many make a run half reliant on them


@dataclass(frozen=True)
class Weights:
    wording: float  # in all
    answer: float  # each
    reliance: float  # from 0 to 1: how closely the answers and given labels are followed
    adjustable: bool = True  # whether given labels may overrule the answers' weight

    @property
    def ridge(self) -> float:
        return _between(_RIDGE, self.reliance)

    @property
    def detail(self) -> float:
        """The weight of a node's own text and of untrusted links, beside the diffused features."""
        return _DETAIL * self.reliance


def plan_weights(trust: Trust, measured: bool, answer_count: int, given_count: int, class_count: int) -> Weights:
    """Unlike `cluster`, `label` has no start to fall back on. So answers count unless they prove to be chance."""
    reliance = 1 - (1 - trust.weight) / (1 + given_count / (_LABELS_PER_CLASS * class_count))
    too_few_to_tell = 1 - ramp(answer_count, 10, 10 + 3 * class_count)
    answer = max(ramp(trust.significance, 2, 6), too_few_to_tell / 2) if measured else float(trust.weight > 0)
    doubted = (1 - trust.weight) * answer_count / (_DOUBTED_ANSWERS_PER_CLASS * class_count)
    answer = answer / max(doubted, 1) if answer_count else 0.0
    return Weights(class_count * _between(_WORDING_PER_CLASS, reliance), answer, reliance, measured)


def start_weights(given_count: int, class_count: int) -> Weights:
    return plan_weights(Trust(0.0, ""), True, 0, given_count, class_count)


def _between(ends: tuple[float, float], position: float) -> float:
    return ends[0] ** (1 - position) * ends[1] ** position
