"""What a person's labels for a stratified random sample say of all labels. Nothing in it rests on the model."""

from dataclasses import dataclass, replace

import numpy as np

from gclr.evidence.estimate import Estimate, unseen_share
from gclr.settings.method import SAFE_ACCURACY

_MOST_STRATA, _FEWEST_IN_A_STRATUM = 5, 15
_LEAST_DOUBT = 0.03  # even a given label may be wrong
_EVEN_SHARE = 0.2  # of the sample is spread evenly, in case the confidences mislead
_FEWEST_FOR_PRECISION, _FEWEST_FOR_SAFETY = 10, 30
_SAFETY_TAIL = 0.25  # the lowest threshold that passes may have been lucky


def stratified_draw(confidence: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Places in random order, the stratum of each, and the size of each stratum.

    Strata are bands of confidence. Each gets as many rows, and is as narrow as its errors vary (Neyman's allocation).
    """
    random = np.random.default_rng(seed)
    order = np.lexsort((random.random(len(confidence)), confidence))
    doubt = (1 - confidence[order].astype(np.float64)).clip(_LEAST_DOUBT, 0.5)
    spread = np.sqrt(doubt * (1 - doubt))
    mass = ((1 - _EVEN_SHARE) * spread + _EVEN_SHARE * spread.mean()).cumsum()
    bands = int(np.clip(count // _FEWEST_IN_A_STRATUM, 1, _MOST_STRATA)) if 3 * count < len(order) else 1
    strata = np.split(order, np.searchsorted(mass, mass[-1] * np.arange(1, bands) / bands))
    quotas = np.diff(np.arange(bands + 1) * count // bands)
    drawn = [random.choice(own, min(quota, len(own)), False) for own, quota in zip(strata, quotas, strict=True)]
    shuffled = random.permutation(sum(map(len, drawn)))
    return (
        np.concatenate(drawn)[shuffled],
        np.repeat(range(bands), list(map(len, drawn)))[shuffled],
        [*map(len, strata)],
    )


def stood_for(strata: np.ndarray, sizes: list[int]) -> np.ndarray:
    """The rows that each filled row of one draw stands for. A stratum without any joins the nearest."""
    filled = np.unique(strata)
    heirs = filled[abs(np.arange(len(sizes))[:, None] - filled).argmin(1)]
    return np.bincount(heirs, sizes)[strata] / np.bincount(strata)[strata]


@dataclass(frozen=True)
class Audit:
    """Of the rows that a person has labelled. Their own labels are right now, so the errors are among the others."""

    said: np.ndarray  # [rows, classes]: whether it is among the person's labels
    guessed: np.ndarray  # likewise, of the labels that the run would give it; none below `min_confidence`
    confidence: np.ndarray  # in those
    weights: np.ndarray  # the other rows that it stands for in the sample; 0 if it is not in it
    strata: np.ndarray
    covered: np.ndarray  # how far other rows stand for it too, since it was labelled after they were drawn
    sizes: np.ndarray  # [classes], of all rows as they are now
    row_count: int
    labelled_count: int

    def accuracy(self) -> Estimate:
        return self._share(self._is_wrong).scaled(-self.row_count / max(self.labelled_count, 1), 1)

    def precision(self, place: int) -> Estimate | None:
        if (rows := self.guessed[:, place] & self._is_sampled).sum() < _FEWEST_FOR_PRECISION:
            return None
        unchecked = 1 - self.said[:, place].sum() / max(self.sizes[place], 1)
        return unseen_share(~self.said[rows, place], self.weights[rows]).scaled(-unchecked, 1)

    def class_share(self, place: int) -> Estimate:
        """The labels' share, with the rows that it lacks and less those that it has wrongly. The two intervals are
        joined by the method of variance estimates recovery (Zou and Donner, 2008).
        """
        said, guessed = self.said[:, place], self.guessed[:, place]
        lacking, surplus = self._share(said & ~guessed), self._share(guessed & ~said)
        share = self.sizes[place] / self.row_count + lacking.estimate - surplus.estimate
        below, above = np.hypot(lacking.margins, surplus.margins[::-1]).tolist()
        return Estimate(share, share - below, share + above, lacking.checked).scaled(1, 0)

    def safe_confidence(self) -> tuple[float, Estimate] | None:
        """The lowest confidence from which on the labels are right often enough, and their accuracy."""
        percentiles = np.percentile(self.confidence[self._is_sampled], range(1, 100), method="lower")
        for least in np.union1d(0, np.floor(percentiles * 1e4) / 1e4):
            rows = self._is_sampled & self.guessed.any(1) & (self.confidence >= least)
            sample = (self._is_wrong[rows], self.weights[rows], self.strata[rows])
            if (
                rows.sum() >= _FEWEST_FOR_SAFETY
                and (unseen_share(*sample, _SAFETY_TAIL).high or 0) <= 1 - SAFE_ACCURACY
            ):
                return float(least), unseen_share(*sample).scaled(-1, 1)
        return None

    @property
    def _is_sampled(self) -> np.ndarray:
        return self.strata >= 0

    @property
    def _is_wrong(self) -> np.ndarray:
        return np.asarray(self.guessed.any(1) & (self.said != self.guessed).any(1))

    def _share(self, outcomes: np.ndarray) -> Estimate:
        """Of all rows: those that no person has labelled, and that have the outcome."""
        rows = self._is_sampled
        found = unseen_share(outcomes[rows], self.weights[rows], self.strata[rows])
        found = found.scaled(self.weights.sum() / self.row_count, -float(self.covered @ outcomes) / self.row_count)
        return replace(found, checked=int(rows.sum()))
