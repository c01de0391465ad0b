"""Platt scaling, with a prior that decides where there are few rows."""

import numpy as np
import scipy
from scipy.special import expit


def logistic_fit(
    inputs: np.ndarray, outcomes: np.ndarray, usual: tuple[float, float], spreads: tuple[float, float]
) -> tuple[float, float]:
    """The slope and intercept of the log-odds. `usual` and `spreads` are the means and deviations of their priors."""

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits, stray = parameters[0] * inputs + parameters[1], (parameters - usual) / spreads
        misses = expit(logits) - outcomes
        value = (np.logaddexp(0, logits) - outcomes * logits).sum() + stray @ stray / 2
        return value, np.array([misses @ inputs, misses.sum()]) + stray / spreads

    slope, intercept = scipy.optimize.minimize(
        loss, np.array(usual), jac=True, bounds=[(0, None), (None, None)]
    ).x.tolist()
    return slope, intercept
