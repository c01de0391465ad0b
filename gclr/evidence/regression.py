"""The posterior mean of the Gaussian process, and each row's prediction from all the other rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.kernel import Kernel, Rows, fit_kernel
from gclr.evidence.prior import Prior
from gclr.evidence.table import GIVEN, Evidence
from gclr.views.linalg import row_blocks, tensor
from gclr.views.views import Views

MOST_LANDMARKS = 2500
_KERNEL_ROWS = 500
_JITTER = 1e-3
_KEPT_SCORES = 16


@dataclass(frozen=True)
class Regression:
    kernel: Kernel
    landmarks: Rows
    coefficients: np.ndarray  # [landmarks, classes]

    def scores(self, rows: Rows, prior: np.ndarray) -> np.ndarray:
        """[rows, classes]: estimates of the probabilities, which may stray below 0 or above 1."""
        learned = self.kernel.between(rows, self.landmarks) @ tensor(self.coefficients)
        return _mean(self.kernel, prior) + learned.numpy(force=True)


def fit_regression(
    views: Views, prior: Prior, evidence: Evidence, class_count: int, most_landmarks: int = MOST_LANDMARKS
) -> tuple[Regression, Beliefs]:
    """Also returns each row's leave-one-out scores.

    Up to `most_landmarks` rows it is exact. Beyond, every row still counts, through its likeness to the landmarks
    (the FITC approximation of Snelson and Ghahramani, 2006).
    """
    is_answer = evidence.rounds != GIVEN

    def targets(rows: np.ndarray | slice) -> np.ndarray:
        return Beliefs.certain(evidence.labels[rows], class_count)[:]

    rows = varied_rows(is_answer, _KERNEL_ROWS)
    nodes = evidence.nodes[rows]
    kernel = fit_kernel(views.rows(nodes), targets(rows), prior.probabilities(views, nodes), is_answer[rows])
    nodes = evidence.nodes[varied_rows(evidence.labels, most_landmarks)]
    landmarks = {name: view for name, view in views.rows(nodes).items() if name in kernel.view_weights}
    among = kernel.between(landmarks, landmarks).double()
    among.diagonal().add_(_JITTER)
    identity = torch.eye(len(among), dtype=among.dtype, device=among.device)
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(among), identity, upper=False).T.float()

    def block(rows: slice) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """As a ridge regression: its inputs, its targets, and each row's precision."""
        nodes = evidence.nodes[rows]
        inputs = kernel.between(views.rows(nodes), landmarks) @ whitening
        noise = tensor(np.array(kernel.noise, np.float32)[is_answer[rows].astype(int)])
        missed = (kernel.variance - inputs.square().sum(1)).clamp(min=0)
        residuals = targets(rows) - _mean(kernel, prior.probabilities(views, nodes))
        return inputs, tensor(residuals), (1 / (noise + missed))[:, None]

    blocks = row_blocks(len(evidence), max(len(among), class_count))
    gram, moments = identity.clone(), identity.new_zeros(len(among), class_count)
    for each in blocks:
        inputs, residuals, precision = last = block(each)
        gram += (precision * inputs).T @ inputs
        moments += inputs.T @ (precision * residuals)
    factor = torch.linalg.cholesky(gram)
    weights, single = torch.cholesky_solve(moments, factor).float(), factor.float()

    held_out = Beliefs.empty(len(evidence), class_count, _KEPT_SCORES)
    for each in blocks:
        inputs, residuals, precision = last if each == blocks[-1] else block(each)
        leverage = precision * torch.linalg.solve_triangular(single, inputs.T, upper=False).square().sum(0)[:, None]
        errors = (residuals - inputs @ weights) / (1 - leverage).clamp(min=1e-4)
        held_out.put(each, targets(each) - errors.numpy(force=True))
    return Regression(kernel, landmarks, (whitening @ weights).numpy(force=True)), held_out


def _mean(kernel: Kernel, prior: np.ndarray) -> np.ndarray:
    return (kernel.prior_weight * prior + (1 - kernel.prior_weight) / prior.shape[1]).astype(np.float32)


def varied_rows(groups: np.ndarray, most: int) -> np.ndarray:
    """A sample in which each group's share goes by the root of its size, so that no small one is left out."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    grouped = pd.Series(shuffled).groupby(groups[shuffled])
    return np.sort(shuffled[np.argsort(grouped.cumcount() / np.sqrt(grouped.transform("size")), kind="stable")[:most]])
