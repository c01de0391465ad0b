"""Embeddings for a few texts in other languages, which leave those of the English majority as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gclr.views.linalg import unit_rows

_PENALTY = 0.3


@dataclass(frozen=True)
class Bridge:
    """A ridge regression from a multilingual encoder's vectors to an English one's, fitted on English texts."""

    weights: np.ndarray
    intercepts: np.ndarray
    encoder: dict[str, Any]  # the multilingual one

    @classmethod
    def fit(cls, multilingual: np.ndarray, english: np.ndarray, encoder: dict[str, Any]) -> "Bridge":
        from sklearn.linear_model import Ridge

        inputs, targets = unit_rows(multilingual), unit_rows(english)
        ridge, mean = Ridge(_PENALTY).fit(inputs, targets), targets.mean(0)
        # Predictions shrink towards the mean, where they would all be near one another.
        stretch = np.linalg.norm(targets - mean) / (np.linalg.norm(ridge.predict(inputs) - mean) + 1e-6)
        return cls(stretch * ridge.coef_.T, mean + stretch * (ridge.intercept_ - mean), encoder)

    def __call__(self, multilingual: np.ndarray) -> np.ndarray:
        return np.vstack([row @ self.weights + self.intercepts for row in unit_rows(multilingual)])  # no batch rounds


@dataclass(frozen=True)
class Minority:
    """Of texts that are not in the main language."""

    main: str
    bridge: Bridge | None = None  # None if the run's encoder knows their languages
