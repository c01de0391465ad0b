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
        mix = min(np.array(_MIXES, np.float32), key=lambda mix: _error(views, mix, labelled))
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


def links_help(views: Views, labelled: Labelled) -> bool:
    """Whether the links agree with the text or, failing that, predict the labels better than it."""
    if views.link_weight > 0 or len(set(labelled.classes)) < 2:
        return views.link_weight > 0
    by_text, by_links = (_error(views, np.array(mix), labelled) for mix in ((1.0, 0.0, 0.0), (0.0, 0.0, 1.0)))
    return by_links < by_text


def _error(views: Views, mix: np.ndarray, labelled: Labelled) -> float:
    """Of predicting each label from the others."""
    sample = labelled.where(np.random.default_rng(0).permutation(len(labelled))[:_MIX_CHOSEN_ON])
    targets = (sample.classes[:, None] == np.unique(sample.classes)).astype(float)
    return float(((leave_one_out(_inputs(views, mix, sample.nodes), targets, _RIDGE) - targets) ** 2).sum())


def _inputs(views: Views, mix: np.ndarray, nodes: np.ndarray | slice) -> np.ndarray:
    blocks = zip(mix / np.linalg.norm(mix), (views.features, views.diffused, views.by_links), strict=True)
    return np.hstack([share * view[nodes] for share, view in blocks if share])
