"""Products with a constant, symmetric, sparse A [N, N]. For their gradients, torch would transpose A at every step."""

from typing import Any

import torch
from torch import Tensor


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Tensor, rows: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix @ rows

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix @ gradient.contiguous()


def spread(matrix: Tensor, rows: Tensor) -> Tensor:
    """AX, for X [N, F]."""
    return _Spread.apply(matrix, rows)


def trace(matrix: Tensor, rows: Tensor) -> Tensor:
    """trace(XᵀAX). Its gradient is 2AX, so one product serves both passes."""
    twice = 2 * (rows * (matrix @ rows.detach())).sum()
    return twice - twice.detach() / 2
