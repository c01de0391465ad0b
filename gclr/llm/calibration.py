"""Remove a model's prior over the options: its liking for some names whatever the document says."""

import numpy as np
from scipy.special import softmax


def fit_prior(probabilities: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean log-probability of each option (batch calibration). NaN marks an option that a row was not offered.

    Each group (a rough guess at the row's class) counts equally. A plain mean would take a large class for a bias,
    and flatten classes that really are uneven.
    """
    offered = ~np.isnan(probabilities)
    scores = np.where(offered, np.log(probabilities + 1e-30), 0)
    scores = offered * (scores - scores.sum(1, keepdims=True) / offered.sum(1, keepdims=True).clip(1))
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = offered / sizes[group, None]
    # With about one row an option, the mean is mostly the rows' own answers: shrink it towards no prior.
    rows = offered.sum(0)
    confidence = (rows - 1).clip(0) / (rows + 1)
    return (confidence * (weights * scores).sum(0) / weights.sum(0).clip(1e-9)).astype(np.float32)


def calibrate(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Options that were not offered get 0. Every row must have been offered some."""
    return softmax(np.where(np.isnan(probabilities), -np.inf, np.log(probabilities + 1e-30) - prior), axis=1)
