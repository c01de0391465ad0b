"""The regression's scores as calibrated probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.kernel import Rows
from gclr.evidence.prior import Prior
from gclr.evidence.regression import Regression, fit_regression
from gclr.evidence.table import GIVEN, Evidence
from gclr.method import METHOD
from gclr.views.linalg import row_sample
from gclr.views.views import Views

_CALIBRATION_CELLS, _PRIOR_ROWS = 200_000, 5000
_USUAL_EXPONENT, _USUAL_SOFTNESS = 1.5, 0.05
_HYPERPRIOR_SPREADS = np.array([0.5, 0.7, 1.0])  # of the logarithms of those two, and of the slips' log-odds


@dataclass(frozen=True)
class Classifier:
    """p ∝ softplus(score / softness)^exponent: a score is about a probability already, but may be negative."""

    regression: Regression
    exponent: float
    softness: float
    unseen: np.ndarray  # [classes]: of one that the evidence never names, the share of its prior that it keeps

    def probabilities(self, rows: Rows, prior: np.ndarray) -> np.ndarray:
        return self.calibrated(self.regression.scores(rows, prior), prior)

    def calibrated(self, scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
        kept = self.unseen * prior
        return kept + (1 - kept.sum(1, keepdims=True)) * _sharpened(scores, self.exponent, self.softness)


@dataclass(frozen=True)
class Fit:
    """A classifier, and how it does on the rows that it learned from, each left out in turn."""

    classifier: Classifier
    scores: Beliefs
    slips: float  # the share of answers that look drawn at random, by the classes' own frequencies

    def held_out(self, rows: np.ndarray | slice, prior: np.ndarray) -> np.ndarray:
        return self.classifier.calibrated(self.scores[rows], prior)


def fit_classifier(views: Views, prior: Prior, evidence: Evidence, class_count: int) -> Fit:
    """Calibration is conditional on the scores, so it holds however the rows were picked, if not by their labels."""
    regression, held_out = fit_regression(views, prior, evidence, class_count)
    rows = row_sample(len(evidence), max(500, _CALIBRATION_CELLS // class_count))
    scores, labels, is_answer = held_out[rows].astype(np.float64), evidence.labels[rows], evidence.rounds[rows] != GIVEN
    counts = np.bincount(evidence.labels, minlength=class_count)
    usual = np.array([*np.log([_USUAL_EXPONENT, _USUAL_SOFTNESS]), logit(METHOD.usual_slips)])
    by_chance = counts[labels] / len(evidence)

    def log_loss(parameters: np.ndarray) -> float:
        of_label = _sharpened(scores, *np.exp(parameters[:2]))[np.arange(len(rows)), labels]
        slips = expit(parameters[2]) * is_answer + 1e-3
        stray = (parameters - usual) / _HYPERPRIOR_SPREADS
        return -np.log((1 - slips) * of_label + slips * by_chance).sum() + stray @ stray / 2

    best = minimize(log_loss, usual, bounds=[(-3, 3), (-6, 1), (-6, 2)], options={"ftol": 1e-5}).x
    exponent, softness = np.exp(best[:2]).tolist()
    classifier = Classifier(regression, exponent, softness, _unseen_shares(views, prior, evidence, counts))
    return Fit(classifier, held_out, float(expit(best[2])))


def _sharpened(scores: np.ndarray, exponent: float, softness: float) -> np.ndarray:
    return softmax(exponent * np.log(np.logaddexp(0, scores / softness) + 1e-30), axis=1)


def _unseen_shares(views: Views, prior: Prior, evidence: Evidence, counts: np.ndarray) -> np.ndarray:
    """A class may be missing only because the labelled nodes avoid it. Then the prior, too, puts few of them there."""
    if counts.all():
        return np.zeros(len(counts), np.float32)
    labelled = evidence.nodes[row_sample(len(evidence), _PRIOR_ROWS)]
    met, everywhere = (
        np.bincount(prior.probabilities(views, nodes).argmax(1), minlength=len(counts)) / len(nodes)
        for nodes in (labelled, row_sample(len(views), _PRIOR_ROWS))
    )
    avoided = 1 - met / (everywhere + 1 / len(evidence))
    return ((counts == 0) * (everywhere > 0) * avoided.clip(0) ** 2).astype(np.float32)
