"""The graph model: a linear classifier on the features as spread over the graph."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from gclr.feedback.trust import leave_one_out
from gclr.graph.views import Views
from gclr.verbal.split import Labelled

# How much of each of a graph's views the classifier sees: the text, the trusted graph, the links whatever their weight.
_MIXES = ((0.0, 1.0, 0.0), (0.4, 1.0, 0.4), (1.0, 0.6, 0.0), (0.4, 0.0, 1.0))
_MIX_CHOSEN_ON = 10_000
_RIDGE, _INVERSE_PENALTY = 1.0, 10.0


@dataclass(frozen=True)
class GraphModel:
    mix: np.ndarray
    classes: np.ndarray  # those that had examples
    coefficients: np.ndarray  # [columns, classes]
    intercepts: np.ndarray

    @classmethod
    def fit(cls, views: Views, labelled: Labelled) -> "GraphModel":
        classes, codes = np.unique(labelled.classes, return_inverse=True)
        sample = np.random.default_rng(0).permutation(len(labelled))[:_MIX_CHOSEN_ON]
        targets = np.eye(len(classes))[codes[sample]]

        def error(mix: np.ndarray) -> float:
            inputs = _inputs(views, mix, labelled.nodes[sample])
            return float(((leave_one_out(inputs, targets, _RIDGE) - targets) ** 2).sum())

        mix = min(np.array(_MIXES, np.float32), key=error)
        regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=500)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about classes with one example
            regression.fit(_inputs(views, mix, labelled.nodes), codes)
        coefficients, intercepts = regression.coef_.T, regression.intercept_
        if len(classes) == 2:  # scikit-learn gives the second class's log-odds alone
            coefficients, intercepts = coefficients * [0, 1], intercepts * [0, 1]
        return cls(mix, classes, coefficients.astype(np.float32), intercepts.astype(np.float32))

    def probabilities(self, views: Views, class_count: int) -> np.ndarray:
        logits = _inputs(views, self.mix, slice(None)) @ self.coefficients + self.intercepts
        probabilities = np.zeros((len(logits), class_count), np.float32)
        probabilities[:, self.classes] = softmax(logits, axis=1)
        return probabilities


def _inputs(views: Views, mix: np.ndarray, nodes: np.ndarray | slice) -> np.ndarray:
    blocks = zip(mix / np.linalg.norm(mix), (views.features, views.diffused, views.by_links), strict=True)
    return np.hstack([share * view[nodes] for share, view in blocks if share])
