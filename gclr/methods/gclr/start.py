"""What a start must provide, and what its fine-tuning is given. Nothing here loads torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import Evidence
from gclr.methods.gclr.ensemble import Member
from gclr.views.views import GraphViews

if TYPE_CHECKING:
    import torch

KEPT_CLUSTERS = 40  # for each node: as many as a question offers
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Objective:
    nodes: np.ndarray
    value: Callable[["torch.Tensor"], "torch.Tensor"]  # of the logits of `nodes`
    answer_count: int  # the more answers, the less a model needs holding back


class Start(Protocol):
    """A trained soft clustering. It is plain data, so it travels to workers; tuning returns new weights."""

    @property
    def weights(self) -> Weights: ...

    def beliefs(self, views: GraphViews, *members: Weights) -> Beliefs:
        """The mean of the probabilities under each of these weights."""

    def tune(self, views: GraphViews, objective: Objective, member: Member, own_loss: bool) -> Weights:
        """Minimise the objective, plus the start's own loss if asked."""


@dataclass(frozen=True)
class Lesson:
    """What all members of an ensemble learn from."""

    start: Start
    answers: Evidence
    slips: float
    loss: str = "cross_entropy"
    keep_start_loss: bool = False


def confident(confidence: np.ndarray, percentile: float) -> np.ndarray:
    """Which rows reach this percentile of confidence: 80 keeps the top fifth. Unknown confidence passes."""
    unknown = np.isnan(confidence)
    return unknown if unknown.all() else unknown | (confidence >= np.nanpercentile(confidence, percentile))


def sample_members(beliefs: Beliefs, clusters: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each of `clusters`, a random node of its surer half; of an empty cluster, the node nearest to it."""
    assigned, samples = beliefs.best, np.empty(clusters.shape, int)
    for cluster in np.unique(clusters):
        members = np.flatnonzero(assigned == cluster)
        pool = members[confident(beliefs.confidence[members], 50)]
        pool = (
            pool if len(pool) else (beliefs.probabilities * (beliefs.classes == cluster)).sum(1).argmax(keepdims=True)
        )
        samples[clusters == cluster] = random.choice(pool, (clusters == cluster).sum())
    return samples
