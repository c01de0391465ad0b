"""Names for the clusters as they stand after feedback."""

import numpy as np
import scipy

from gclr.codebook import Codebook, Concept
from gclr.methods.gclr.refinement import Refinement

_SAME_CLUSTER = 0.8  # Jaccard overlap of the members before and after


def still_fitting(start_codebook: Codebook, before: np.ndarray, after: np.ndarray) -> dict[int, Concept]:
    """The concepts of the clusters that feedback barely changed, which need no new model call."""
    return {
        cluster: concept
        for cluster, concept in enumerate(start_codebook.classes)
        if ((before == cluster) & (after == cluster)).sum()
        >= _SAME_CLUSTER * ((before == cluster) | (after == cluster)).sum()
    }


def named_by_table(refinement: Refinement, overlap: np.ndarray) -> dict[int, Concept]:
    """A table's labels name the clusters where they are the commonest answer, if the answers shaped them.

    `overlap` counts the answers: [clusters, labels].
    """
    answers, names = refinement.answers, refinement.label_names
    are_most = refinement.used_answers and 2 * len(answers) > len(refinement.views)
    if names is None or not (refinement.members or refinement.trust.weight or are_most):
        return {}
    return {
        int(cluster): Concept(name=names[label])
        for cluster, label in zip(*scipy.optimize.linear_sum_assignment(overlap, maximize=True), strict=True)
        if overlap[cluster, label] == overlap[cluster].max() > 0
    }
