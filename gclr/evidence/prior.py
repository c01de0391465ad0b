"""What is believed of a node before any evidence: from the codebook's wording, or from the starting clusters."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import softmax

from gclr.evidence.agreement import corroboration
from gclr.io.arrays import places_in
from gclr.settings.method import METHOD
from gclr.views.clusters import closeness, find_centres
from gclr.views.views import GraphViews, Views
from gclr.views.wording import spread

_NEVER = -30.0  # log-odds
_MOST_MATCHED_CLASSES = 30  # more are slow to cluster, and never match their clusters one to one


@dataclass(frozen=True)
class ClusterPrior:
    centres: np.ndarray

    def probabilities(self, views: Views) -> np.ndarray:
        points = views.coarse(self.centres.shape[1])
        return softmax(METHOD.cluster_sharpness * closeness(points, self.centres), axis=1)


@dataclass(frozen=True)
class WordingPrior:
    """A text's likeness to each class is noisy, so what its place in the graph predicts has the most say."""

    coefficients: np.ndarray  # [columns of the diffused view, classes]
    intercepts: np.ndarray
    own_weight: float
    clusters: ClusterPrior | None = None  # the graph's own, in the order of the classes that they match
    corroboration: float = 0.0

    @classmethod
    def fit(cls, views: GraphViews, sample: np.ndarray, seed: int) -> "WordingPrior":
        from sklearn.linear_model import Ridge

        fitted = views.take(sample)
        assert fitted.likeness is not None
        likeness = fitted.likeness.scores()
        penalty = METHOD.wording_ridge * len(sample) / np.sqrt(likeness.shape[1])  # more classes need more directions
        ridge = Ridge(penalty).fit(fitted.diffused, likeness)
        predicted = ridge.predict(fitted.diffused)
        scale = spread(predicted / spread(predicted) + METHOD.own_wording_weight * likeness)
        coefficients, intercepts = (
            each / np.float32(scale * spread(predicted)) for each in (ridge.coef_.T, ridge.intercept_)
        )
        prior, class_count = cls(coefficients, intercepts, METHOD.own_wording_weight / scale), likeness.shape[1]
        if class_count > min(_MOST_MATCHED_CLASSES, len(sample) // 2):
            return prior
        # Where the graph's own clusters mostly are the classes, they draw the borders better than names do.
        centres, by_wording = find_centres(views, class_count, seed), prior.probabilities(fitted)
        clusters = ClusterPrior(centres).probabilities(fitted).argmax(1)
        _, matched = scipy.optimize.linear_sum_assignment(by_wording.T @ np.eye(class_count)[clusters], maximize=True)
        agreed = corroboration(matched[by_wording.argmax(1)], clusters)
        return replace(prior, clusters=ClusterPrior(centres[matched]), corroboration=agreed)

    def probabilities(self, views: Views) -> np.ndarray:
        assert views.likeness is not None
        scores = views.diffused @ self.coefficients + self.intercepts + self.own_weight * views.likeness.scores()
        if self.clusters is not None:
            scores += METHOD.cluster_say * self.corroboration * self.clusters.probabilities(views)
        return softmax(METHOD.wording_sharpness * scores, axis=1)


@dataclass(frozen=True)
class EvenPrior:
    class_count: int

    def probabilities(self, views: Views) -> np.ndarray:
        return np.full((len(views), self.class_count), 1 / self.class_count, np.float32)


FirstPrior = WordingPrior | ClusterPrior | EvenPrior


@dataclass(frozen=True)
class AmendedPrior:
    """A run's first prior, for its classes as they are now: some merged, and others added.

    A logistic regression, fitted to the present labels, gives each added class its share of a node.
    """

    first: FirstPrior | None  # None if it cannot be had: then all classes count as added
    places: list[int]  # of its classes
    added: list[int]
    class_count: int
    by_embedding: bool
    coefficients: np.ndarray  # [columns, 1 + added]: the first column is for the classes of `first`
    intercepts: np.ndarray

    @classmethod
    def fit(
        cls, first: FirstPrior | None, places: list[int], added: list[int], views: Views, labels: np.ndarray
    ) -> "AmendedPrior":
        """`labels` are those of the `views`."""
        from sklearn.linear_model import LogisticRegression

        by_embedding = "embedding" in views.own.kinds
        inputs, targets = _inputs(views, by_embedding), places_in(np.array(added), labels) + 1
        coefficients, intercepts = np.zeros((inputs.shape[1], len(added) + 1)), np.full(len(added) + 1, _NEVER)
        if len(met := np.unique(targets)) > 1:
            model = LogisticRegression(C=METHOD.amendment_strength, max_iter=300, tol=1e-3).fit(inputs, targets)
            intercepts[met], fitted = 0, met[-len(model.intercept_) :]  # of two classes, only the second has any
            coefficients[:, fitted], intercepts[fitted] = model.coef_.T, model.intercept_
        else:
            intercepts[met] = 0
        arrays = (each.astype(np.float32) for each in (coefficients, intercepts))
        return cls(first, places, added, max([*places, *added]) + 1, by_embedding, *arrays)

    def probabilities(self, views: Views) -> np.ndarray:
        shares = softmax(_inputs(views, self.by_embedding) @ self.coefficients + self.intercepts, axis=1)
        rows = np.zeros((len(views), self.class_count), np.float32)
        if self.first is not None:
            np.add.at(rows.T, self.places, (shares[:, :1] * self.first.probabilities(views)).T)
        rows[:, self.added] += shares[:, 1:]
        return rows


Prior = FirstPrior | AmendedPrior


def original(prior: Prior) -> FirstPrior | None:
    return prior.first if isinstance(prior, AmendedPrior) else prior


def _inputs(views: Views, by_embedding: bool) -> np.ndarray:
    return np.hstack([views.own.kinds["embedding"] if by_embedding else views.features, views.diffused], dtype="f4")
