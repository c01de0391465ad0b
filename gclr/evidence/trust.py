"""Whom to believe. Answers stand for their own documents unless there is evidence against their source."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr

from gclr.evidence.agreement import kappa
from gclr.evidence.kernel import Kernel
from gclr.settings.method import METHOD

_NEGLIGIBLE, _LITTLE = 0.02, 0.1
_FEWEST_TO_GIVE_UP, _PER_CLASS_TO_GIVE_UP = 60, 3


@dataclass(frozen=True)
class Trust:
    weight: float  # the answers' say about other nodes: 0 ignores them, 1 follows them
    verdict: str
    stands: bool = True  # whether each asked node keeps its answer, whatever the model predicts
    slips: float = 0.0  # the chance that an answer tells nothing of its own node
    predictability: float | None = None  # Cohen's kappa between the answers and their predictions from one another
    useless: bool = False  # whether more such answers would change nothing for other nodes


@dataclass(frozen=True)
class Predicted:
    """Some rows' labels, and what was predicted of each without it."""

    labels: np.ndarray
    guesses: np.ndarray
    confidence: np.ndarray
    of_label: np.ndarray  # the probability of the row's own label

    @classmethod
    def of(cls, labels: np.ndarray, probabilities: np.ndarray) -> "Predicted":
        return cls(labels, probabilities.argmax(1), probabilities.max(1), probabilities[np.arange(len(labels)), labels])

    @property
    def clearest(self) -> np.ndarray:
        """The rows that are predicted most surely."""
        return np.argsort(-self.confidence, kind="stable")[: -(-len(self.labels) // 3)]

    @property
    def most_slips(self) -> float:
        """A slip strikes a clear row as often as any other, so the errors there bound them."""
        rows, shares = self.clearest, np.bincount(self.labels, minlength=self.guesses.max() + 1) / len(self.labels)
        by_chance = max(1 - shares[self.guesses[rows]].mean(), 0.01)
        return float(min((self.labels != self.guesses)[rows].mean() / by_chance, 1))

    def log_likelihood(self, slips: float, by_chance: np.ndarray | float) -> float:
        return float(np.log((1 - slips) * self.of_label + slips * by_chance).sum())


@dataclass(frozen=True)
class Findings:
    """What a fit shows of the answers."""

    class_count: int
    answers: Predicted
    is_first_round: np.ndarray  # of those answers; later ones were picked for being hard
    slips: float
    habit: float
    classes_are_the_start: bool
    conflicts: tuple[float, float]  # certain ones, and likely ones
    given: tuple[Predicted, Predicted] | None  # the given labels, predicted with the answers and without
    are_all_there_is: bool  # no wording, start or given label could take their place


def chosen_trust(weight: float, slips: float) -> Trust:
    verdict = f"The answers were given the weight that you set, {weight:g}."
    return Trust(weight, verdict, weight == 1, 1 - weight * (1 - slips))


def judge(found: Findings, is_doubted: bool) -> Trust:
    """`is_doubted` marks a model that is known to be weak, and so has to earn its say."""
    labels = found.answers.labels
    predictability, _ = kappa(labels, found.answers.guesses)
    if found.are_all_there_is:
        return Trust(
            1.0, "The answers were all there was to go by, and were followed.", True, found.slips, predictability
        )
    teaches, earned = _chance_of_teaching(found), _chance_of_being_capable(found) if is_doubted else 1.0
    against = _nats_against(*found.given, found.class_count) if found.given else 0.0
    weight = _after(teaches * earned * (1 - found.habit) * _steadiness(found), against)

    # Conflicts count only as far as the answers look noisy too: texts that are nearly the same may differ in the one
    # word that matters, and given labels may be corrections of just the wrong answers.
    certain, likely = found.conflicts
    conflicting = min(max(certain, likely), found.answers.most_slips) if teaches > 0.5 else certain
    slips, stands, useless = found.slips, False, weight < _LITTLE
    if against > 0 and _after(earned * (1 - found.habit), against) < 0.5:
        slips, verdict = 1 - weight, "The given labels were predicted better without the answers, which were overruled."
    elif earned < 0.5 and weight < 0.5:
        slips = 1 - weight
        verdict = "This model is taken to be weak, and its answers did not show otherwise, so they had little say."
    elif conflicting > METHOD.tolerated_conflicts:
        slips = min(found.answers.most_slips, 0.9) if teaches > 0.5 else 1.0
        verdict = (
            "The answers often contradict each other on near-identical texts, or the given labels, so each was "
            "weighed against what the other documents suggest."
        )
    else:
        stands, verdict = True, _verdict_on_standing(teaches, found.habit, weight)
        telling = len(labels) if _is_stuck(found) else len(labels) - np.bincount(labels).max()
        useless = teaches < _LITTLE and telling >= max(_FEWEST_TO_GIVE_UP, _PER_CLASS_TO_GIVE_UP * found.class_count)
    return Trust(weight, verdict, stands, slips, predictability, bool(useless))


def habit(kernel: Kernel, corroboration: float) -> float:
    """From 0 to 1. Where the classes are known to be the links' communities, a right answer shows in a node's far
    neighbourhood. What only the texts predict is then the reader's habit: the one steady error that can be seen.
    """
    signs = {"far_links": -1, "coarse": -1, "near_links": 0}
    by_text_alone = sum(signs.get(name, 1) * weight for name, weight in kernel.view_weights.items())
    return corroboration * float(np.interp(by_text_alone, METHOD.habit_variances, (0, 1)))


def _after(belief: float, nats_against: float) -> float:
    """Bayes' rule. No belief is so sure that evidence cannot move it, and one that is nearly sure is rounded."""
    bound = expit(METHOD.nats_to_overrule)
    belief = float(expit(logit(np.clip(belief, 1 - bound, bound)) - nats_against))
    return float(round(belief)) if min(belief, 1 - belief) < _NEGLIGIBLE else belief


def _chance_of_teaching(found: Findings) -> float:
    """That the answers tell of other nodes: they are predicted better than by the classes' frequencies alone."""
    if _is_stuck(found):
        return 0.0
    labels = found.answers.labels
    others = np.bincount(labels)[labels] - 1
    frequencies = max(
        ((others + added) / (len(labels) - 1 + added * found.class_count) for added in (0.1, 0.5, 2, 8, 1e6)),
        key=lambda each: np.log(each).sum(),
    )
    gain = found.answers.log_likelihood(found.slips, frequencies) - np.log(frequencies).sum()
    # Answers that nearly all name different classes cannot predict each other, however right they are.
    testable = (others > 0).mean() if others.max() < len(labels) - 1 else 0.0
    return float(expit(gain - METHOD.nats_to_teach * (2 * testable - 1)))


def _steadiness(found: Findings) -> float:
    """Slips average out. Answers that waver between rival classes even in the clearest places do not, and there
    the start, which drew the classes, should break the tie.
    """
    wavering = 1 - found.answers.confidence[found.answers.clearest].mean()
    return 1 - found.classes_are_the_start * float(min(wavering / METHOD.wavering_to_ignore, 1)) ** 3


def _is_stuck(found: Findings) -> bool:
    """One of two classes may be rare or absent. All but one of many hardly are."""
    labels = found.answers.labels
    return found.class_count > 2 and len(labels) > 1 and bool((labels == labels[0]).all())


def _chance_of_being_capable(found: Findings) -> float:
    estimate, error = kappa(found.answers.labels[found.is_first_round], found.answers.guesses[found.is_first_round])
    return float(ndtr((estimate - METHOD.kappa_to_lift_doubt) / error))


def _nats_against(with_answers: Predicted, without: Predicted, class_count: int) -> float:
    nats = without.log_likelihood(0.02, 1 / class_count) - with_answers.log_likelihood(0.02, 1 / class_count)
    return nats if kappa(without.labels, without.guesses)[0] >= METHOD.least_judge_kappa else min(nats, 0.0)


def _verdict_on_standing(teaches: float, habit: float, weight: float) -> str:
    if teaches < 0.5:
        return "The answers stand for their own documents, but taught nothing about the others."
    if habit > 0.3:
        return (
            "The answers stand for their own documents. They follow the wording where the classes follow the links, so "
            "they had less say about the others."
        )
    if weight < 0.5:
        return "The answers stand for their own documents, but were too unsteady to have much say about the others."
    return "The answers stand for their own documents, and were followed for the others."
