"""The regression's scores as calibrated probabilities."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import expit, logit, softmax

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.kernel import Rows
from gclr.evidence.logistic import logistic_fit
from gclr.evidence.prior import EvenPrior, Prior
from gclr.evidence.regression import Regression, fit_regression
from gclr.evidence.sets import indicators
from gclr.evidence.table import Evidence
from gclr.settings.method import METHOD
from gclr.views.linalg import row_sample
from gclr.views.views import ViewSource

_CALIBRATION_CELLS, _PRIOR_ROWS = 200_000, 5000
_MISTAKES_TO_DROP = 8
_REACHED = 0.9  # a quantile
_USUAL_EXPONENT, _USUAL_SOFTNESS = 1.5, 0.05
_USUAL_MEMBERSHIP, _MEMBERSHIP_SPREADS = (12.0, -5.4), (4.0, 2.0)
_HYPERPRIOR_SPREADS = np.array([0.5, 0.7, 1.0])  # of the logarithms of those two, and of the slips' log-odds


@dataclass(frozen=True)
class Classifier:
    """p ∝ softplus(score / softness)^exponent: a score is about a probability already, but may be negative."""

    regression: Regression
    exponent: float
    softness: float
    slips: float  # the share of answers that look drawn at random, by the classes' own frequencies
    unseen: np.ndarray  # [classes]: of one that the evidence never names, the share of its prior that it keeps
    prior_share: float  # what is left to the prior, because the labels are few or all of one kind
    membership: list[float] | None = None  # for several labels: the slope and intercept of each class's own log-odds
    reach: float = 1.0  # the labels tell little of nodes of which the prior is surer than this,
    share_beyond: float = 0.0  # so there that much is left to it

    def probabilities(self, rows: Rows, prior: np.ndarray) -> np.ndarray:
        return self.calibrated(self.regression.scores(rows, prior), prior)

    def beside(self, probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
        share = np.where(prior.max(1, keepdims=True) > self.reach, self.share_beyond, 0).clip(self.prior_share)
        return ((1 - share) * probabilities + share * prior).astype(np.float32)

    def calibrated(self, scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
        kept = self.unseen * prior
        if self.membership is None:
            learned = _sharpened(scores, self.exponent, self.softness)
        else:
            learned = expit(self.membership[0] * scores + self.membership[1])
            learned /= learned.sum(1, keepdims=True).clip(1e-30, 1)  # every node has at least one
        return kept + (1 - kept.sum(1, keepdims=True)) * learned


@dataclass(frozen=True)
class Fit:
    """A classifier, and how it does on the rows that it learned from, each left out in turn."""

    classifier: Classifier
    scores: Beliefs

    def held_out(self, rows: np.ndarray | slice, prior: np.ndarray) -> np.ndarray:
        return self.classifier.calibrated(self.scores[rows], prior)


def fit_classifier(
    views: ViewSource,
    prior: Prior,
    evidence: Evidence,
    class_count: int,
    from_prior: bool = True,
    known_slips: float | None = None,
) -> Fit:
    """Calibration is conditional on the scores, so it holds however the rows were picked, if not by their labels.

    Unless `from_prior`, the prior speaks only for the classes that the evidence never names.
    """
    regression, held_out = fit_regression(views, prior if from_prior else EvenPrior(class_count), evidence, class_count)
    rows = row_sample(len(evidence), max(500, _CALIBRATION_CELLS // class_count))
    scores, labels, is_answer = held_out[rows].astype(np.float64), evidence.labels[rows], evidence.is_answer[rows]
    counts = np.bincount(evidence.sets[evidence.sets >= 0], minlength=class_count)
    usual = np.array([*np.log([_USUAL_EXPONENT, _USUAL_SOFTNESS]), logit(METHOD.usual_slips)])
    by_chance = counts[labels] / len(evidence)

    def log_loss(parameters: np.ndarray) -> float:
        of_label = _sharpened(scores, *np.exp(parameters[:2]))[np.arange(len(rows)), labels]
        slips = expit(parameters[2]) * is_answer + 1e-3
        stray = (parameters - usual) / _HYPERPRIOR_SPREADS
        return -np.log((1 - slips) * of_label + slips * by_chance).sum() + stray @ stray / 2

    # Flat scores without slips, and sharp ones with many, can both fit: each is tried as a start.
    bounds = [(-3, 3), (-6, 1), (-6, 2) if known_slips is None else (logit(known_slips),) * 2]
    tries = (
        scipy.optimize.minimize(log_loss, usual + step, bounds=bounds, options={"ftol": 1e-5})
        for step in ((0, 0, 0), (1, 0, 2))
    )
    best = min(tries, key=lambda each: each.fun).x
    exponent, softness = np.exp(best[:2]).tolist()
    prior_share = min(regression.kernel.prior_weight, 1) if from_prior else 1.0
    prior_share /= 1 + (len(evidence) / class_count) ** 2
    if not from_prior:
        regression = replace(regression, kernel=replace(regression.kernel, prior_weight=0.0))
    unseen, reach, share_beyond = np.zeros(class_count, np.float32), 1.0, 0.0
    if isinstance(prior, EvenPrior):
        prior_share = 0.0
    else:
        labelled = evidence.nodes[row_sample(len(evidence), _PRIOR_ROWS)]
        first = np.arange(min(len(views), _PRIOR_ROWS))
        met, everywhere = (Beliefs.of(prior.probabilities(views.take(nodes))) for nodes in (labelled, first))
        unseen = (counts == 0) * _avoided(
            met, everywhere, is_covering=bool(is_answer.any() or counts.astype(bool).mean() > 0.5)
        )
        if not is_answer.any():
            for_doubt, of_few_classes = _picked_for_doubt(met, everywhere), float(unseen[everywhere.best].mean())
            prior_share = max(prior_share, METHOD.prior_share_beside_one_sided_labels * of_few_classes)
            reach = float(np.quantile(met.confidence, _REACHED)) * (1 - METHOD.unchecked_errors)
            share_beyond = METHOD.prior_share_beside_one_sided_labels * for_doubt
            # Nor can they vouch for the rest being surer.
            exponent = min(exponent, exponent ** (1 - max(for_doubt, of_few_classes)))
    membership = _membership(scores, indicators(evidence.sets[rows], class_count)) if evidence.is_multi_label else None
    calibration = (exponent, softness, float(expit(best[2])), unseen, prior_share, membership, reach, share_beyond)
    return Fit(Classifier(regression, *calibration), held_out)


def _membership(scores: np.ndarray, is_member: np.ndarray) -> list[float]:
    return list(logistic_fit(scores.ravel(), is_member.ravel(), _USUAL_MEMBERSHIP, _MEMBERSHIP_SPREADS))


def _sharpened(scores: np.ndarray, exponent: float, softness: float) -> np.ndarray:
    return softmax(exponent * np.log(np.logaddexp(0, scores / softness) + 1e-30), axis=1)


def _avoided(met: Beliefs, everywhere: Beliefs, is_covering: bool) -> np.ndarray:
    """Of each class, from 0 to 1: how far it may be missing only because the labelled nodes avoid it.

    Then the prior, too, puts few of them there. Given labels may be of any few classes, whatever the prior says.
    """
    mistaken, expected = (np.bincount(each.best, minlength=met.class_count) for each in (met, everywhere))
    avoided = (1 - mistaken / (expected * len(met) / len(everywhere) + 1)).clip(0) ** 2
    return (avoided if is_covering else np.maximum(avoided, np.exp(-mistaken / _MISTAKES_TO_DROP))).astype(np.float32)


def _picked_for_doubt(met: Beliefs, everywhere: Beliefs) -> float:
    """From 0 for a fair sample to 1 for the nodes of which the prior is least sure. They tell little of the rest."""
    mean_rank = np.searchsorted(np.sort(everywhere.confidence), met.confidence).mean() / len(everywhere)
    return float(np.clip(1 - 2 * mean_rank - 1 / np.sqrt(len(met)), 0, 1))
