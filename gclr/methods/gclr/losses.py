"""Losses on answers. All act on the cluster logits, so they suit any model that has them."""

import torch
from torch import Tensor

_MARGIN = 0.5
_TEMPERATURE = 0.25


def noisy_cross_entropy(logits: Tensor, meant: Tensor, slips: float) -> Tensor:
    """−log P(answer), where an answer is random with chance `slips`. `meant` [rows, K] marks the answer's clusters."""
    share = (logits.softmax(1) * meant).sum(1)
    return -((1 - slips) * share + slips * meant.float().mean(1)).clamp(min=1e-12).log().mean()


def triplet(anchors: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    return (_similarity(anchors, negatives) - _similarity(anchors, positives) + _MARGIN).relu().mean()


def info_nce(anchors: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    scores = torch.stack([_similarity(anchors, positives), _similarity(anchors, negatives)], dim=1) / _TEMPERATURE
    return -scores.log_softmax(1)[:, 0].mean()


def _similarity(first: Tensor, second: Tensor) -> Tensor:
    """The chance that two nodes fall in the same cluster."""
    return (first.softmax(1) * second.softmax(1)).sum(1)
