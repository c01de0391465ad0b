"""The members of the fine-tuning ensemble: how much each weighs the answers against the start."""

from dataclasses import dataclass

import numpy as np

from gclr.settings import ClusterSettings

_SPREAD = 1.5  # the outermost members weigh the start this many times more, and less, than the middle one
_LEAST_TRUST, _MOST_TRUST = 0.15, 0.88  # less is not worth training for; even right answers gain by some pseudo-labels


@dataclass(frozen=True)
class Member:
    alpha: float  # weight of the answers
    beta: float  # weight of the start's pseudo-labels
    llm_percentile: float
    gnn_percentile: float
    seed: int


def tuning_trust(trust: float, noise: float) -> float:
    """From the evidence model's. A network learns noisy answers by heart, where the regression allows for them."""
    left = _MOST_TRUST * (trust - noise)
    return left if left > _LEAST_TRUST else 0.0


def plan_members(settings: ClusterSettings, trust: float) -> list[Member]:
    """No members means that the start is kept."""
    if settings.fixed_weights is not None:
        weights = [settings.fixed_weights]
    elif settings.ensemble == "paper":
        weights = [(alpha, 1 - alpha) for alpha in 0.25 + 0.25 * _evenly(settings.members)]
    elif trust > 0:
        middle = (1 - trust) ** 2
        leaning = middle * _SPREAD ** -_evenly(settings.members)
        weights = [(1 - beta, beta) for beta in leaning / (leaning + 1 - middle)]
    else:
        weights = []
    seeds = np.random.SeedSequence(settings.seed).generate_state(len(weights))
    return [
        Member(float(alpha), float(beta), settings.llm_percentile, settings.gnn_percentile, int(seed))
        for (alpha, beta), seed in zip(weights, seeds, strict=True)
    ]


def _evenly(count: int) -> np.ndarray:
    return np.linspace(-1, 1, count) if count > 1 else np.zeros(1)
