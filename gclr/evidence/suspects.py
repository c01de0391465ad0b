"""Given labels that look wrong: all the other evidence speaks clearly for another class."""

import numpy as np

from gclr.evidence.model import Fitted
from gclr.evidence.table import GIVEN
from gclr.views.views import ViewSource

_LEAST_MARGIN = 0.5


def suspects(fitted: Fitted, views: ViewSource, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, the most suspect first, and the class that is likeliest instead."""
    labelled, beliefs = fitted.labels_held_out(views)
    is_given = (beliefs.classes[:, :, None] == labelled.sets[:, None]).any(2)
    rivals, own = np.where(is_given, 0, beliefs.probabilities), (is_given * beliefs.probabilities).max(1)
    margins = np.where(labelled.rounds == GIVEN, rivals.max(1) - own, 0)
    rows = np.argsort(-margins, kind="stable")[: min(most, (margins >= _LEAST_MARGIN).sum())]
    return labelled.nodes[rows], beliefs.classes[rows, rivals[rows].argmax(1)]
