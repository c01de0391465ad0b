"""A share with its 95% interval, from a sample whose rows had unequal chances."""

from dataclasses import dataclass

import numpy as np
import scipy


@dataclass(frozen=True)
class Estimate:
    """Without a fair sample there is no interval."""

    estimate: float
    low: float | None = None
    high: float | None = None
    checked: int = 0

    def scaled(self, factor: float, offset: float) -> "Estimate":
        """Of `offset + factor × share`."""
        ends = [each for each in (self.low, self.high) if each is not None]
        middle, *ends = np.clip(offset + factor * np.array([self.estimate, *ends]), 0, 1).tolist()
        return Estimate(middle, min(ends, default=None), max(ends, default=None), self.checked)

    @property
    def margins(self) -> tuple[float, float]:
        """Below the estimate, and above it."""
        assert self.low is not None and self.high is not None
        return self.estimate - self.low, self.high - self.estimate


def unseen_share(
    outcomes: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None, tail: float = 0.025
) -> Estimate:
    """The share of the rows *outside* a sample that have the outcome. Each row stands for its weight of those.

    The interval is Jeffreys', at the size of a simple random sample with the same variance (Dean and Pagano, 2015).
    Each stratum is given half a row of each outcome, or one that shows none would seem certain.
    """
    if (total := weights.sum()) <= 0:
        return Estimate(0.0, 0.0, 1.0, len(outcomes))
    share, is_used = float(weights @ outcomes / total), weights > 0
    groups = np.unique((np.zeros(len(weights)) if strata is None else strata)[is_used], return_inverse=True)[1]
    hits, sizes, masses = (np.bincount(groups, each[is_used]) for each in (weights * outcomes, is_used, weights))
    rates = (hits / masses * sizes + 0.5) / (sizes + 1)
    # Chance acts on the sample, and on the unseen rows themselves.
    variance = np.bincount(groups, (weights**2 + weights)[is_used]) @ (rates * (1 - rates)) / total**2
    size = (smoothed := masses @ rates / total) * (1 - smoothed) / variance
    low, high = scipy.stats.beta.ppf([tail, 1 - tail], size * share + 0.5, size * (1 - share) + 0.5).tolist()
    return Estimate(share, min(low, share), max(high, share), len(outcomes))
