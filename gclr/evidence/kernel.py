"""How much each view and each source is worth, by the marginal likelihood of the labels.

The model is Gaussian-process regression on one-hot labels (Rasmussen and Williams, 2006, chapters 2 and 5):

    label − 1/K  =  m·(prior − 1/K)  +  f(node)  +  noise of its source,      cov f = c + Σᵥ wᵥ·exp(γ(cosᵥ − 1))
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy.linalg import cho_factor, lapack

from gclr.settings.method import METHOD
from gclr.views.linalg import tensor

Rows = dict[str, np.ndarray]  # by view: [rows, columns], at unit length
Place = Callable[[np.ndarray], Any]  # where it is computed

_NEGLIGIBLE_SHARE = 0.01
_INDEPENDENT_CLASSES = 4  # a label's K columns are mostly zeros, and tell no more than about that many would
_USUAL_NOISE, _USUAL_CONSTANT = 0.1, 0.03
_LOG_SPREAD, _PRIOR_WEIGHT_SPREAD = 2.0, 0.5  # standard deviations of the hyperpriors


@dataclass(frozen=True)
class Kernel:
    """Variances, of which a label drawn at random has 1."""

    view_weights: dict[str, float]  # w
    constant: float  # c: how uneven the classes are
    noise: list[float]  # of the given labels, and of the answers
    prior_weight: float  # m

    @property
    def variance(self) -> float:
        return self.constant + sum(self.view_weights.values())

    def between(self, first: Rows, second: Rows, place: Place = tensor) -> Any:
        total = place(np.full([len(next(iter(rows.values()))) for rows in (first, second)], self.constant, np.float32))
        for name, weight in self.view_weights.items():
            total += _likeness(place(first[name]), place(second[name]), weight)
        return total


def fit_kernel(rows: Rows, targets: np.ndarray, prior: np.ndarray, is_answer: np.ndarray) -> Kernel:
    """`targets` and `prior` are [rows, classes] probabilities. It takes time in the cube of the rows."""
    count, class_count = targets.shape
    by_view = np.stack([_likeness(view, view) for view in rows.values()] + [np.ones((count, count))])
    # Only products of these enter, so the number of classes costs nothing further.
    stacked = np.vstack([targets, prior]).astype(np.float64) - 1 / class_count
    products = (stacked @ stacked.T * class_count / (class_count - 1)).reshape(2, count, 2, count)
    of_targets, mixed, of_prior = products[0, :, 0], products[0, :, 1] + products[1, :, 0], products[1, :, 1]
    sources, outputs = np.stack([~is_answer, is_answer]), min(class_count - 1, _INDEPENDENT_CLASSES)
    usual = np.array([*np.log([*[1 / len(rows)] * len(rows), _USUAL_CONSTANT, _USUAL_NOISE, _USUAL_NOISE]), 1.0])
    precision = np.array([*[_LOG_SPREAD] * (len(usual) - 1), _PRIOR_WEIGHT_SPREAD]) ** -2

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, noise, multiple = np.exp(parameters[:-3]), np.exp(parameters[-3:-1]), parameters[-1]
        covariance = np.tensordot(weights, by_view, 1) + np.diag(METHOD.least_noise + noise @ sources)
        factor, _ = cho_factor(covariance, lower=True, check_finite=False)
        inverse = np.tril(lapack.dpotri(factor, lower=True)[0])
        inverse += np.tril(inverse, -1).T
        residuals = of_targets - multiple * mixed + multiple**2 * of_prior
        value = np.vdot(inverse, residuals) + 2 * np.log(factor.diagonal()).sum()
        slope = inverse - inverse @ residuals @ inverse  # by the covariance
        gradient = np.concatenate(
            [
                weights * np.tensordot(by_view, slope, 2),
                noise * (sources @ slope.diagonal()),
                [np.vdot(inverse, 2 * multiple * of_prior - mixed)],
            ]
        )
        stray = parameters - usual
        return (outputs * value + precision @ stray**2) / 2, outputs * gradient / 2 + precision * stray

    bounds = [*[(-9.0, 3.0)] * (len(usual) - 1), (0.0, 1.5)]
    best = scipy.optimize.minimize(loss, usual, jac=True, bounds=bounds, options={"maxiter": 30, "ftol": 1e-4}).x
    *weights, constant, given_noise, answer_noise = np.exp(best[:-1]).tolist()
    kept = {name: each for name, each in zip(rows, weights, strict=True) if each > _NEGLIGIBLE_SHARE * sum(weights)}
    return Kernel(kept, constant, [METHOD.least_noise + each for each in (given_noise, answer_noise)], float(best[-1]))


def _likeness(first: Any, second: Any, weight: float = 1.0) -> Any:
    """Of arrays, or of tensors."""
    exponents = (METHOD.kernel_sharpness * first) @ second.T
    exponents += math.log(weight) - METHOD.kernel_sharpness
    return np.exp(exponents) if isinstance(exponents, np.ndarray) else exponents.exp_()
