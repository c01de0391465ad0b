"""A first codebook, tried on the sample that it was written from: whether it beats the start, and what to revise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import adjusted_mutual_info_score

from gclr.evidence.agreement import kappa
from gclr.evidence.table import NO_ANSWER
from gclr.methods.discovery.drafts import Draft
from gclr.settings.method import METHOD

_LEAST_RIVALRY = 0.8  # in documents


@dataclass(frozen=True)
class Trial:
    """A row for each document of the sample. The class after the last is for those that fit none."""

    said: np.ndarray  # by the model, asked about each alone; NO_ANSWER where it failed
    doubts: np.ndarray  # [rows, classes]: the other classes' chances, by the model or as the other answers predict
    predictability: float  # of the answers from one another, as Cohen's kappa

    @property
    def class_count(self) -> int:
        return self.doubts.shape[1] - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.said[self.said != NO_ANSWER], minlength=self.class_count + 1)[:-1]

    @property
    def misfits(self) -> np.ndarray:
        return self.members(self.class_count)

    def members(self, place: int) -> np.ndarray:
        return np.flatnonzero(self.said == place)

    def rivals(self) -> list[tuple[int, int]]:
        """The pairs of classes that are most often taken for one another, for their size."""
        confusion = np.stack([self.doubts[self.members(place), :-1].sum(0) for place in range(self.class_count)])
        confusion = np.triu(confusion + confusion.T, 1)
        pairs = np.argwhere(confusion >= _LEAST_RIVALRY)
        shares = confusion[tuple(pairs.T)] / self.sizes[pairs].sum(1)
        return [(one, other) for one, other in pairs[np.argsort(-shares, kind="stable")].tolist()]

    def flaw(self, drafts: Sequence[Draft], start: np.ndarray, asks_most: bool) -> str | None:
        """Why the start is better. `start` has its cluster for each row.

        The model has read each document twice, among others as it drafted and then alone. The first reading shows what
        it means by the groups, and so judges both the second and the start.
        """
        drafted = np.full(len(self.said), NO_ANSWER)
        for place, draft in enumerate(drafts):  # a divided draft's documents are members of each part
            rows = np.array(sorted(draft.members), int)
            drafted[rows[(drafted[rows] == NO_ANSWER) | (self.said[rows] == place)]] = place
        both = (drafted != NO_ANSWER) & (self.said != NO_ANSWER)
        if 2 * self.sizes.sum() < len(self.said):
            return "most documents fitted none of its classes"
        if 2 * both.sum() < len(both) or kappa(drafted[both], self.said[both])[0] < METHOD.least_steadiness:
            return "it sorted the same documents differently each time"
        if np.exp(entropy(self.sizes)) < 0.8 * np.sqrt(self.class_count):
            return "it put nearly all documents in very few of its classes"
        by_answers, by_start = (adjusted_mutual_info_score(drafted[both], each[both]) for each in (self.said, start))
        if by_answers < by_start - METHOD.start_margin:
            return "the start's clusters were nearer to its own grouping than its answers were"
        if self.predictability < METHOD.least_predictability and not asks_most:
            return "its answers told nothing of other documents. Such a grouping needs a budget for most of them"
        return None


def carried_over(said: np.ndarray, revised: Sequence[Draft], class_count: int) -> np.ndarray:
    """Each answer under the revised codebook; NO_ANSWER where it fitted no class, or its class was divided."""
    heirs = [[at for at, each in enumerate(revised) if place in each.members] for place in range(class_count)]
    return np.array([*(own[0] if len(own) == 1 else NO_ANSWER for own in heirs), NO_ANSWER, NO_ANSWER])[said]
