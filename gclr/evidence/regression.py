"""The posterior mean of the Gaussian process, and each row's prediction from all the other rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.kernel import Kernel, Rows, fit_kernel
from gclr.evidence.prior import Prior
from gclr.evidence.sets import indicators
from gclr.evidence.table import Evidence
from gclr.views.linalg import tensor
from gclr.views.views import Views, ViewSource

MOST_LANDMARKS = 2500
_KERNEL_ROWS = 500
_WORTH_TORCH = 100  # rows; importing it would be a third of the time that assigning a few takes
_JITTER = 1e-3
_KEPT_SCORES = 16


@dataclass(frozen=True)
class Regression:
    kernel: Kernel
    landmarks: Rows
    coefficients: np.ndarray  # [landmarks, classes]

    def scores(self, rows: Rows, prior: np.ndarray) -> np.ndarray:
        """[rows, classes]: estimates of the probabilities, which may stray below 0 or above 1."""
        if len(prior) < _WORTH_TORCH:
            learned = self.kernel.between(rows, self.landmarks, np.asarray) @ self.coefficients
        else:
            learned = (self.kernel.between(rows, self.landmarks) @ tensor(self.coefficients)).numpy(force=True)
        return _mean(self.kernel, prior) + learned


def fit_regression(
    views: ViewSource,
    prior: Prior,
    evidence: Evidence,
    class_count: int,
    most_landmarks: int = MOST_LANDMARKS,
    rows_per_task: int = 8192,
) -> tuple[Regression, Beliefs]:
    """Also returns each row's leave-one-out scores.

    Up to `most_landmarks` rows it is exact. Beyond, every row still counts, through its likeness to the landmarks
    (the FITC approximation of Snelson and Ghahramani, 2006). That takes only sums, which are made beside the shards.
    """
    import torch

    some = evidence.where(varied_rows(evidence.is_answer, _KERNEL_ROWS))
    seen, targets = views.take(some.nodes), indicators(some.sets, class_count)
    kernel = fit_kernel(seen.rows(), targets, prior.probabilities(seen), some.is_answer)
    seen = views.take(evidence.nodes[varied_rows(evidence.labels, most_landmarks)])
    landmarks = {name: view for name, view in seen.rows().items() if name in kernel.view_weights}
    among = kernel.between(landmarks, landmarks).double()
    among.diagonal().add_(_JITTER)
    identity = torch.eye(len(among), dtype=among.dtype, device=among.device)
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(among), identity, upper=False).T.float()
    ridge = _Ridge(kernel, prior, landmarks, whitening.numpy(force=True), class_count)

    # By node, so that a task reads few shards.
    groups = np.array_split(np.argsort(evidence.nodes, kind="stable"), -(-len(evidence) // rows_per_task))
    tasks = [(evidence.nodes[rows], evidence.where(rows)) for rows in groups]
    gram, moments = identity.clone(), identity.new_zeros(len(among), class_count)
    for _, (own_gram, own_moments) in views.map(ridge.sums, tasks):
        gram += tensor(own_gram)
        moments += tensor(own_moments)
    factor = torch.linalg.cholesky(gram)
    weights = torch.cholesky_solve(moments, factor).float()
    held_out = Beliefs.empty(len(evidence), class_count, _KEPT_SCORES)
    leave_one_out = partial(ridge.held_out, weights.numpy(force=True), factor.float().numpy(force=True))
    for place, scores in views.map(leave_one_out, tasks):
        held_out.classes[groups[place]], held_out.probabilities[groups[place]] = scores.classes, scores.probabilities
    return Regression(kernel, landmarks, (whitening @ weights).numpy(force=True)), held_out


@dataclass
class _Ridge:
    """The process as a ridge regression on each row's whitened likeness to the landmarks."""

    kernel: Kernel
    prior: Prior
    landmarks: Rows
    whitening: np.ndarray
    class_count: int
    _last: tuple[Evidence, Any] | None = None  # few rows are one task, which need not be computed twice

    def sums(self, views: Views, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        inputs, residuals, precision = self._rows(views, evidence)
        gram, moments = (precision * inputs).T @ inputs, inputs.T @ (precision * residuals)
        return gram.numpy(force=True), moments.numpy(force=True)

    def held_out(self, weights: np.ndarray, factor: np.ndarray, views: Views, evidence: Evidence) -> Beliefs:
        import torch

        inputs, residuals, precision = self._rows(views, evidence)
        spread = torch.linalg.solve_triangular(tensor(factor), inputs.T, upper=False).square().sum(0)[:, None]
        errors = (residuals - inputs @ tensor(weights)) / (1 - precision * spread).clamp(min=1e-4)
        scores = Beliefs.empty(len(evidence), self.class_count, _KEPT_SCORES)
        scores.put(slice(None), indicators(evidence.sets, self.class_count) - errors.numpy(force=True))
        return scores

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def _rows(self, views: Views, evidence: Evidence) -> Any:
        """Their inputs, their targets, and the precision of each."""
        if self._last is None or self._last[0] is not evidence:
            inputs = self.kernel.between(views.rows(), self.landmarks) @ tensor(self.whitening)
            noise = tensor(np.array(self.kernel.noise, np.float32)[evidence.is_answer.astype(int)])
            missed = (self.kernel.variance - inputs.square().sum(1)).clamp(min=0)
            expected = _mean(self.kernel, self.prior.probabilities(views))
            residuals = indicators(evidence.sets, self.class_count) - expected
            self._last = evidence, (inputs, tensor(residuals), (1 / (noise + missed))[:, None])
        return self._last[1]


def _mean(kernel: Kernel, prior: np.ndarray) -> np.ndarray:
    return (kernel.prior_weight * prior + (1 - kernel.prior_weight) / prior.shape[1]).astype(np.float32)


def varied_rows(groups: np.ndarray, most: int) -> np.ndarray:
    """A sample in which each group's share goes by the root of its size, so that no small one is left out."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    grouped = pd.Series(shuffled).groupby(groups[shuffled])
    return np.sort(shuffled[np.argsort(grouped.cumcount() / np.sqrt(grouped.transform("size")), kind="stable")[:most]])
