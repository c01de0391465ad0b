"""Classes for new nodes, from their text and their neighbours' classes, as these go together among the old nodes."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import Ridge

from gclr.feedback.trust import leave_one_out
from gclr.graph.beliefs import Beliefs
from gclr.graph.linalg import row_sample
from gclr.labelling import KEPT_CLASSES
from gclr.labelling.classifier import surprise

_TAUGHT_BY, _RIDGE = 20_000, 1.0
_PASSES = 4  # so that a class reaches new nodes through other new nodes


def place_newcomers(
    features: np.ndarray, links: sp.csr_array, classes: np.ndarray, class_count: int, new: np.ndarray
) -> Beliefs:
    """A row for each of the `new` nodes. `classes` is -1 for them, and for old nodes that have none."""
    known = np.flatnonzero(classes >= 0)
    taught = known[row_sample(len(known), _TAUGHT_BY)]
    inputs, targets = features[taught].astype(np.float32), np.eye(class_count, dtype=np.float32)[classes[taught]]
    by_text = Ridge(alpha=_RIDGE).fit(inputs, targets)
    settled = sp.csr_array((np.ones(len(known), np.float32), (known, classes[known])), (len(classes), class_count))
    held_out = leave_one_out(inputs, targets, _RIDGE) if len(taught) > 1 else targets
    # Neighbours tell of some nodes and not of others, so the text has one weight beside them and one alone.
    linked = _weights(held_out, _votes(links[taught], settled), classes[taught])
    alone = _weights(held_out, np.zeros_like(held_out), classes[taught])[0]

    def probabilities(block: slice) -> np.ndarray:
        own, votes = by_text.predict(features[new[block]].astype(np.float32)), _votes(links[new[block]], voting)
        return softmax(np.where(votes.any(1, keepdims=True), linked[0] * own + linked[1] * votes, alone * own), axis=1)

    voting = settled
    for _ in range(_PASSES if links[new][:, new].nnz else 1):
        beliefs = Beliefs.collect(probabilities, len(new), class_count, KEPT_CLASSES)
        places = (np.repeat(new, beliefs.classes.shape[1]), beliefs.classes.ravel())
        voting = settled + sp.csr_array((beliefs.probabilities.ravel(), places), settled.shape)
    return beliefs


def _votes(links: sp.csr_array, classes: sp.csr_array) -> np.ndarray:
    """The neighbours' shares, which count for less the fewer they are."""
    votes = (links @ classes).toarray()
    return votes / (votes.sum(1, keepdims=True) + 1)


def _weights(by_text: np.ndarray, votes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return minimize(lambda w: surprise(w[0] * by_text + w[1] * votes, classes), [5.0, 0.0], bounds=[(1, 30), (0, 30)]).x
