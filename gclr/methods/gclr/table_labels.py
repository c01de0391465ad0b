"""A table's labels as clusters."""

import numpy as np
import scipy

from gclr.evidence.beliefs import Beliefs
from gclr.views.linalg import row_blocks

_FEW_ANSWERS = 5


def clusters_meant(labels: np.ndarray, start: Beliefs) -> np.ndarray:
    """The cluster that each answer speaks for. `labels` are numbered from 0, and `start` has a row for each.

    Labels are matched to clusters one to one. A label that is left over joins the cluster that it overlaps most. So
    does a cluster that is left over, which then shares that label's answers: it is not merged into another. But while
    some label has been met only a few times, others are likely still unmet, and such clusters are left for them.
    """
    overlap = np.zeros((labels.max() + 1, start.class_count))
    np.add.at(overlap, (labels, start.best), 1)
    meant = np.zeros_like(overlap, dtype=bool)
    meant[scipy.optimize.linear_sum_assignment(overlap, maximize=True)] = True
    are_all_met = len(overlap) > 1 and np.bincount(labels).min() > _FEW_ANSWERS
    spare_labels = np.flatnonzero(~meant.any(1))
    spare_clusters = np.flatnonzero(~meant.any(0) & overlap.any(0) & are_all_met)
    meant[spare_labels, overlap[spare_labels].argmax(1)] = True
    meant[overlap[:, spare_clusters].argmax(0), spare_clusters] = True
    blocks = row_blocks(len(labels), start.class_count)
    return np.concatenate([np.where(meant[labels[rows]], start[rows], -1).argmax(1) for rows in blocks])
