"""What is believed of a node before any evidence: from the codebook's wording, or from the starting clusters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from gclr.evidence.agreement import corroboration
from gclr.settings.method import METHOD
from gclr.views.clusters import closeness, find_centres
from gclr.views.views import GraphViews, Views
from gclr.views.wording import spread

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
        _, matched = linear_sum_assignment(by_wording.T @ np.eye(class_count)[clusters], maximize=True)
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


Prior = WordingPrior | ClusterPrior | EvenPrior
