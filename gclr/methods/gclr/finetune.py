"""Fine-tune a start on α·L(answers) + β·CE(its own pseudo-labels)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch.nn import functional

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.methods.gclr import losses
from gclr.methods.gclr.ensemble import Member
from gclr.views.linalg import row_sample, tensor
from gclr.views.views import GraphViews

KEPT_CLUSTERS = 40  # for each node: as many as a question offers
_PSEUDO_LABELS, _MOST_ANSWERS = 4000, 20_000  # each member draws its own
_MIN_SLIPS = 0.05

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Objective:
    nodes: np.ndarray
    value: Callable[[torch.Tensor], torch.Tensor]  # of the logits of `nodes`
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


def fine_tune(views: GraphViews, lesson: Lesson, member: Member) -> Weights:
    random = np.random.default_rng(member.seed)
    before = lesson.start.beliefs(views, lesson.start.weights)
    clusters = before.best

    answers = lesson.answers.answered()
    answers = answers.where(row_sample(len(answers), _MOST_ANSWERS, member.seed))
    answers = answers.where(confident(answers.confidence, member.llm_percentile))
    meant = np.eye(before.class_count, dtype=bool)[answers.labels]
    sure = np.flatnonzero(confident(before.confidence, member.gnn_percentile))
    pseudo_labelled = random.permutation(sure)[:_PSEUDO_LABELS]

    groups = [pseudo_labelled, answers.nodes]
    if lesson.loss != "cross_entropy":
        groups += list(_pairs(answers, meant, before, random).T)
    pseudo_labels, meant_mask = tensor(clusters[pseudo_labelled]), tensor(meant)

    def value(logits: torch.Tensor) -> torch.Tensor:
        pseudo, asked, *pair = logits.split([len(group) for group in groups])
        if lesson.loss == "cross_entropy":
            on_answers = losses.noisy_cross_entropy(asked, meant_mask, max(lesson.slips, _MIN_SLIPS))
        else:
            on_answers = {"triplet": losses.triplet, "infonce": losses.info_nce}[lesson.loss](asked, *pair)
        return member.alpha * on_answers + member.beta * functional.cross_entropy(pseudo, pseudo_labels)

    objective = Objective(np.concatenate(groups), value, len(answers))
    return lesson.start.tune(views, objective, member, lesson.keep_start_loss)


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


def _pairs(answers: Evidence, meant: np.ndarray, before: Beliefs, random: np.random.Generator) -> np.ndarray:
    """Where no triplet was asked: a node of the answered cluster, and one of its strongest rival."""
    own = before[answers.nodes]
    clusters = np.stack([np.where(meant, own, -1).argmax(1), np.where(meant, -1, own).argmax(1)], axis=1)
    return np.where(answers.pairs == NO_ANSWER, sample_members(before, clusters, random), answers.pairs)
