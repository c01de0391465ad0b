"""Remove a model's prior over the options: its liking for some names whatever the document says."""

import numpy as np
from scipy.special import softmax


def fit_prior(probabilities: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The log of each option's mean probability (batch calibration). NaN marks an option that a row was not offered.

    `groups` is a rough guess at each row's option, and each group counts equally. A plain mean would take a large
    class for a bias, and flatten classes that really are uneven.
    """
    offered = ~np.isnan(probabilities)
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = offered / sizes[group, None]
    even = 1 / offered.sum(1).mean()
    # A class that no row belongs to has a tiny mean, which is no bias: it gets an even share.
    unseen = ~np.isin(np.arange(probabilities.shape[1]), groups)
    total = (weights * np.nan_to_num(probabilities)).sum(0) + unseen * np.maximum(weights.sum(0), 1) * even
    return np.log(total / weights.sum(0).clip(1) + 1e-12).astype(np.float32)


def mean_by_group(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each column's mean, with every group counting equally."""
    return np.mean([scores[groups == group].mean(0) for group in np.unique(groups)], axis=0)


def calibrate(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Options that were not offered get 0. Every row must have been offered some."""
    return softmax(np.where(np.isnan(probabilities), -np.inf, np.log(probabilities + 1e-30) - prior), axis=1)
