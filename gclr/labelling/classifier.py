"""The graph model of `label`: one ridge regression on the diffused features, taught by all sources at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import OptimizeResult, linear_sum_assignment, minimize_scalar
from scipy.special import log_softmax, softmax

from gclr.graph.beliefs import Beliefs
from gclr.graph.linalg import row_blocks, row_sample
from gclr.graph.link_weight import ramp
from gclr.graph.views import Views
from gclr.labelling.evidence import Evidence
from gclr.labelling.weights import LABELS_TO_JUDGE_BY, Weights

_CHECKED_ROWS = 5000
_CLUSTER_BONUS = 0.3  # on the scale of a probability: it settles close calls only
_WORDING_WEIGHTS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)


@dataclass(frozen=True)
class Classifier:
    weights: Weights
    coefficients: np.ndarray  # [columns + 1, classes]
    sharpness: float = 1.0
    hints: Beliefs | None = None  # about each node, from outside the regression: its cluster's class, or its wording
    hint_weight: float = 0.0

    def scores(self, views: Views, nodes: np.ndarray | slice) -> np.ndarray:
        scores = _inputs(views, nodes) @ self.coefficients
        return scores if self.hints is None else scores + self.hint_weight * self.hints[nodes]

    def probabilities(self, views: Views, nodes: np.ndarray | slice) -> np.ndarray:
        return softmax(self.sharpness * self.scores(views, nodes), axis=1)


def fit_classifier(
    views: Views,
    wording: Evidence,
    answers: Evidence,
    given: Evidence,
    weightings: Sequence[Weights],
    clusters: Callable[[], np.ndarray] | None = None,
    every_wording: Beliefs | None = None,
) -> Classifier:
    """`clusters` finds as many clusters as there are classes; it is called only if they could matter.

    With many classes, the features have too few columns to tell the rare ones apart. `every_wording` does that.
    """
    regression, weights = _Regression(views, (wording, answers, given)), weightings[0]
    if len(weightings) > 1:  # given labels can tell what the other sources are worth, which consistency cannot
        weights = min(weightings, key=lambda option: regression.error_on(given, option))
    classifier = Classifier(weights, regression.solve(weights)[0].astype(np.float32))
    if clusters is not None and weights.reliance < 0.95:
        classifier = _with_clusters(classifier, views, clusters())
    checked = given if len(given) >= LABELS_TO_JUDGE_BY else answers if weights.answer and len(answers) else wording
    if not len(checked := checked or given):
        return classifier
    rows, unlearnt, _ = regression.own_influence(checked, weights)
    scores, said = classifier.scores(views, checked.nodes[rows]) - unlearnt, checked.said.best[rows]
    if every_wording is not None:
        hints, tried = every_wording[checked.nodes[rows]], (1.0,) if checked is wording else _WORDING_WEIGHTS
        weight = min(tried, key=lambda each: _fit_sharpness(scores + each * hints, said).fun)
        classifier, scores = replace(classifier, hints=every_wording, hint_weight=weight), scores + weight * hints
    return replace(classifier, sharpness=float(_fit_sharpness(scores, said).x))


class _Regression:
    """Each source is summed up once, so that any weighting of them can be solved without reading them again."""

    def __init__(self, views: Views, sources: tuple[Evidence, Evidence, Evidence]) -> None:
        self._views, self._sources = views, sources
        width, class_count = _inputs(views, slice(0)).shape[1], sources[0].said.class_count
        self._grams, self._moments = np.zeros((3, width, width)), np.zeros((3, width, class_count))
        for at, source in enumerate(sources):
            for rows in row_blocks(len(source), width + class_count):
                inputs = _inputs(views, source.nodes[rows]).astype(np.float64)
                self._grams[at] += inputs.T @ inputs
                self._moments[at] += inputs.T @ source.said[rows]

    def solve(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the inverse of the penalised Gram matrix."""
        smooth = self._views.diffused.shape[1]
        penalty = np.diag(np.repeat([*weights.penalties, 1e-3], [smooth, 2 * smooth, 1]))  # the last is the intercept's
        inverse = np.linalg.inv(np.tensordot(self._row_weights(weights), self._grams, 1) + penalty)
        return inverse @ np.tensordot(self._row_weights(weights), self._moments, 1), inverse

    def own_influence(self, source: Evidence, weights: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some rows of a source, how far each pulled its own scores, and those scores: less that, leave-one-out."""
        rows, (coefficients, inverse) = row_sample(len(source), _CHECKED_ROWS), self.solve(weights)
        inputs = _inputs(self._views, source.nodes[rows])
        weight = self._row_weights(weights)[[each is source for each in self._sources].index(True)]
        leverage = (weight * ((inputs @ inverse) * inputs).sum(1, keepdims=True)).clip(max=0.999)
        fitted = inputs @ coefficients
        return rows, (source.said[rows] - fitted) * leverage / (1 - leverage), fitted

    def error_on(self, source: Evidence, weights: Weights) -> float:
        rows, influence, fitted = self.own_influence(source, weights)
        scores = fitted - influence
        return float(_fit_sharpness(scores, source.said.best[rows]).fun)

    def _row_weights(self, weights: Weights) -> list[float]:
        return [weights.wording / max(len(self._sources[0]), 1), weights.answer, 1.0]


def _with_clusters(classifier: Classifier, views: Views, clusters: np.ndarray) -> Classifier:
    """Where the graph's own clusters mostly are the classes, they draw the borders better than weak evidence does."""
    count, nodes = classifier.coefficients.shape[1], row_sample(len(clusters), 10 * _CHECKED_ROWS)
    scores = classifier.scores(views, nodes)
    _, classes = linear_sum_assignment(np.eye(count)[clusters[nodes]].T @ scores, maximize=True)
    agreement = float((classes[clusters[nodes]] == scores.argmax(1)).mean())
    bonus = _CLUSTER_BONUS * (1 - classifier.weights.reliance**2) * ramp(agreement, 0.6, 0.75)
    return (
        replace(classifier, hints=Beliefs.certain(classes[clusters], count), hint_weight=bonus) if bonus else classifier
    )


def _fit_sharpness(scores: np.ndarray, classes: np.ndarray) -> OptimizeResult:
    return minimize_scalar(lambda each: surprise(each * scores, classes), bounds=(1, 40), options={"xatol": 0.05})


def surprise(logits: np.ndarray, classes: np.ndarray) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(classes)), classes].mean())


def _inputs(views: Views, nodes: np.ndarray | slice) -> np.ndarray:
    columns = [view[nodes] for view in (views.diffused, views.features, views.by_links)]
    return np.hstack([*columns, np.ones((len(columns[0]), 1), np.float32)])
