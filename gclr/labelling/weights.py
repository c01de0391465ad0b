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
LABELS_TO_JUDGE_BY = 20


@dataclass(frozen=True)
class Weights:
    wording: float  # in all
    answer: float  # each
    reliance: float  # from 0 to 1: how closely the answers and given labels are followed
    answer_share: float = 1.0  # of what their trust alone would give the answers

    @property
    def penalties(self) -> tuple[float, float]:
        """On the diffused features; and on a node's own text and untrusted links, which only sure teachers open up."""
        ridge = _between(_RIDGE, self.reliance)
        return ridge, ridge / max(_DETAIL * self.reliance, 1e-3) ** 2


def benefit_of_the_doubt(answer_count: int, class_count: int, has_other_evidence: bool) -> float:
    """Unlike `cluster`, `label` has no start to fall back on. So answers count, from 0 to 1, until shown worthless."""
    return 1 - ramp(answer_count, 10, 10 + 3 * class_count) if has_other_evidence else 1.0


def weightings(
    trust: Trust, credit: float | None, answer_count: int, given_count: int, class_count: int
) -> list[Weights]:
    """One, or several for given labels to choose from. `credit` is None if the user set the trust."""
    usable = float(trust.weight > 0) if credit is None else max(ramp(trust.significance, 2, 6), credit / 2)
    doubted = (1 - trust.weight) * answer_count / (_DOUBTED_ANSWERS_PER_CLASS * class_count)
    answer = usable / max(doubted, 1) if answer_count else 0.0

    def weighting(wording_share: float, answer_share: float) -> Weights:
        reliance = 1 - (1 - answer_share * trust.weight) / (1 + given_count / (_LABELS_PER_CLASS * class_count))
        wording = wording_share * class_count * _between(_WORDING_PER_CLASS, reliance)
        return Weights(wording, answer_share * answer, reliance, answer_share)

    if given_count < LABELS_TO_JUDGE_BY:
        return [weighting(1, 1)]
    answer_shares = (1, 0.3, 0.1, 0) if answer and credit is not None else (1,)
    return [weighting(wording_share, share) for wording_share in (1, 0.2) for share in answer_shares]


def _between(ends: tuple[float, float], position: float) -> float:
    return ends[0] ** (1 - position) * ends[1] ** position
