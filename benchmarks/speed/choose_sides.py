"""The transformers back end's `choose`, and a plain forward pass for each of the same prompts."""

import asyncio
import time
from typing import Any

import numpy as np
import torch

from benchmarks.speed.questions import label_questions, shuffled, spec_of
from benchmarks.speed.sides import Figures
from gclr.llm.tokens import PromptEncoder
from gclr.llm.transformers_backend import TransformersBackend
from gclr.views.hardware import best_device

_PEAK_SIDES = (1024, 2048, 4096)


def both_sides(model: str | None, folder: str, repeats: int, nodes: int) -> Figures:
    spec, (graph, order) = spec_of(model, "transformers"), shuffled(folder)
    backend, encoder, size = TransformersBackend(spec), PromptEncoder.of(spec), spec.prompts_per_call
    plain: Any = backend.model
    multiplied = plain.base_model.num_parameters(exclude_embeddings=True)
    figures: Figures = {"ours": [], "plain": [], "peak": _peak(plain.dtype), "dtype": str(plain.dtype)}
    for batch in np.split(order[: (repeats + 1) * nodes], repeats + 1):
        questions = label_questions(graph, batch, spec)
        calls, started = [questions[first : first + size] for first in range(0, nodes, size)], time.perf_counter()
        replies = [reply for call in calls for reply in asyncio.run(backend.answer(call))]
        between = time.perf_counter()
        for question in questions:
            _forward(plain, *encoder.encode_choose(question))
        computed = sum(reply.prompt_tokens - reply.prefix_cached_tokens for reply in replies)
        figures["plain"].append({"rate": nodes / (time.perf_counter() - between)})
        figures["ours"].append(
            {
                "rate": nodes / (between - started),
                "flops": 2 * multiplied * computed / (between - started),
                "hit_rate": 1 - computed / sum(reply.prompt_tokens for reply in replies),
            }
        )
    return figures | {side: figures[side][1:] for side in ("ours", "plain")}  # the first warmed them up


@torch.inference_mode()
def _forward(model: Any, tokens: list[int], tree: Any) -> list[float]:
    """It scores only the options' first tokens, which is less than `choose` does."""
    logits = model(torch.tensor([tokens], device=model.device), use_cache=False, logits_to_keep=1).logits
    return logits[0, -1, tree.forks[()]].tolist()


def _peak(dtype: torch.dtype) -> float:
    """The most operations a second of any large matrix product."""
    rates = []
    for side in _PEAK_SIDES * 5:
        matrix = torch.randn(side, side, device=best_device()).to(dtype)
        matrix[0, 0].item()  # a GPU has finished when it hands a number back
        started = time.perf_counter()
        torch.nn.functional.linear(matrix, matrix)[0, 0].item()
        rates.append(2 * side**3 / (time.perf_counter() - started))
    return max(rates)
