"""Fine-tune a start on α·L(answers) + β·CE(its own pseudo-labels)."""

import numpy as np
import torch
from torch.nn import functional

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.methods.gclr import losses
from gclr.methods.gclr.ensemble import Member
from gclr.methods.gclr.start import Lesson, Objective, Weights, confident, sample_members
from gclr.views.linalg import row_sample, tensor
from gclr.views.views import GraphViews

_PSEUDO_LABELS, _MOST_ANSWERS = 4000, 20_000  # each member draws its own
_MIN_SLIPS = 0.05
_HOLD = 0.1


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
    held = tensor(clusters[np.concatenate(groups)[len(pseudo_labelled) + len(answers) :]])

    def value(logits: torch.Tensor) -> torch.Tensor:
        pseudo, asked, *pair = logits.split([len(group) for group in groups])
        if lesson.loss == "cross_entropy":
            on_answers = losses.noisy_cross_entropy(asked, meant_mask, max(lesson.slips, _MIN_SLIPS))
        else:
            on_answers = {"triplet": losses.triplet, "infonce": losses.info_nce}[lesson.loss](asked, *pair)
            # Pairs say only who belongs together. Unless their samples are held in place, small clusters empty.
            on_answers = on_answers + _HOLD * functional.cross_entropy(torch.cat(pair), held)
        return member.alpha * on_answers + member.beta * functional.cross_entropy(pseudo, pseudo_labels)

    objective = Objective(np.concatenate(groups), value, len(answers))
    return lesson.start.tune(views, objective, member, lesson.keep_start_loss)


def _pairs(answers: Evidence, meant: np.ndarray, before: Beliefs, random: np.random.Generator) -> np.ndarray:
    """Where no triplet was asked: a node of the answered cluster, and one of its strongest rival."""
    own = before[answers.nodes]
    clusters = np.stack([np.where(meant, own, -1).argmax(1), np.where(meant, -1, own).argmax(1)], axis=1)
    return np.where(answers.pairs == NO_ANSWER, sample_members(before, clusters, random), answers.pairs)
