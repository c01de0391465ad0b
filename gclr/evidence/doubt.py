"""The chance that the source, if it were asked about a node, would say something else than the model does."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.logistic import logistic_fit
from gclr.evidence.model import Fitted
from gclr.evidence.sets import are_same
from gclr.views.linalg import row_sample
from gclr.views.views import ViewSource

_JUDGED_ROWS, _KEPT_CLASSES = 3000, 16
_USUAL, _SPREADS = (1.0, 0.0), (0.5, 1.0)


@dataclass(frozen=True)
class Doubt:
    """`confidence` is about the truth, and is hedged. This scales it to the answers, each predicted from the others."""

    slope: float
    intercept: float
    misses: np.ndarray  # of those answers: whether the prediction differed

    @classmethod
    def fit(cls, fitted: Fitted, views: ViewSource) -> "Doubt":
        if not len(rows := row_sample(len(fitted.answers), _JUDGED_ROWS)):
            return cls(*_USUAL, np.array([], bool))
        answers = fitted.answers.where(rows)
        beliefs = Beliefs.empty(len(rows), fitted.model.class_count, _KEPT_CLASSES)
        beliefs.put(slice(None), fitted.held_out(views.take(answers.nodes), rows))
        sets, confidence = beliefs.decided(answers.is_multi_label)
        misses = ~are_same(sets, answers.sets)
        return cls(*logistic_fit(_log_odds(confidence), misses, _USUAL, _SPREADS), misses)

    def __call__(self, confidence: np.ndarray) -> np.ndarray:
        return np.asarray(expit(self.slope * _log_odds(confidence) + self.intercept))


def _log_odds(confidence: np.ndarray) -> np.ndarray:
    return np.asarray(-logit(confidence.astype(np.float64).clip(1e-3, 1 - 1e-4)))
