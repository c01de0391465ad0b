"""Evidence against a source of answers: it contradicts itself on twin texts, or contradicts the given labels."""

import numpy as np
from scipy.special import betaincinv

from gclr.evidence.sets import are_same
from gclr.evidence.table import CHECK, Evidence
from gclr.settings.method import METHOD
from gclr.views.linalg import row_sample
from gclr.views.neighbours import Search
from gclr.views.views import ViewSource

_SEARCHED_FOR_TWINS = 20_000
_SAME_VECTOR = 0.999
_QUANTILE = 0.01


def conflicts(views: ViewSource, evidence: Evidence) -> tuple[float, float]:
    """Lower bounds on the rate of contradictions, as shares of what chance gives.

    The first is on identical texts and given labels, the second on near-identical texts.
    """
    answers = evidence.answered()
    by_chance = max(1 - ((np.bincount(answers.labels) / len(answers)) ** 2).sum(), 0.01)

    def bound(differs: np.ndarray) -> float:
        count = int(differs.sum())
        return min(float(betaincinv(count, len(differs) - count + 1, _QUANTILE)) / by_chance, 1) if count else 0

    checks = evidence.where(evidence.rounds == CHECK)
    with_given = bound(~are_same(checks.sets, evidence.given().sets[evidence.given().rows_of(checks.nodes)]))
    answers = answers.where(row_sample(len(answers), _SEARCHED_FOR_TWINS))
    if len(answers) < 2:
        return with_given, 0.0
    own = views.take(answers.nodes).own
    first, second = np.unique(np.sort(Search(own.joined).nearest(own.joined, 2), axis=1), axis=0).T
    cosines = np.min(
        [(view[first].astype(np.float32) * view[second]).sum(1) for view in (own.joined, *own.kinds.values())], 0
    )
    differs = ~are_same(answers.sets[first], answers.sets[second])
    identical = (cosines > _SAME_VECTOR) & (own.text_hashes[first] == own.text_hashes[second])
    return max(with_given, bound(differs[identical])), bound(differs[cosines > METHOD.twin_cosine])
