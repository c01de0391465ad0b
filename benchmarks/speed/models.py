"""The comparisons that call a model."""

from collections.abc import Iterator

import torch

from benchmarks.speed.results import Comparison, Finding, column, median, qualities
from benchmarks.speed.setting import Setting
from benchmarks.speed.sides import Figures

_FEEDBACK_NODES, _SINGLE_NODES = 90, 4
_STREAMED_NODES = 1000 if torch.cuda.is_available() else 560  # a run records the prompts of 1,000
_ROUNDS, _NODES_PER_ROUND = 5, 54  # Cora's default budget
_CHOSEN_NODES = 48


def feedback(setting: Setting) -> Iterator[Finding]:
    sizes = {"repeats": setting.repeats, "nodes": _FEEDBACK_NODES, "single_nodes": _SINGLE_NODES}
    found = setting.on_vllm("feedback_sides:all_sides", folder=setting.prepared(setting.cora).text, **sizes)
    ours, batched, single = found["ours"], found["batched"], found["single"]
    work, rates = "Feedback on vLLM", column(ours, "rate")
    accuracy = qualities("Accuracy", "right", ours, batched)
    yield Comparison(work, "JSON with reasoning, batched", "nodes/s", rates, column(batched, "rate"), 3, accuracy)
    yield Comparison(work, "The same, one call at a time", "nodes/s", rates, column(single, "rate"), 15)
    for way, runs in (("gclr's feedback", ours), ("JSON with reasoning", batched)):
        read, cached = median(runs, "prompt_tokens"), median(runs, "prefix_cached_tokens")
        yield (
            f"{way} reads {read:.0f} tokens a node, {cached / read:.0%} of them from the prefix cache, "
            f"and writes {median(runs, 'output_tokens'):.0f}."
        )


def stream(setting: Setting) -> Iterator[Finding]:
    folder = setting.prepared(setting.cora).text

    def streamed(seed: int) -> Figures:
        out = setting.scratch / f"stream-{seed}"
        return setting.on_vllm("stream_sides:streamed", folder=folder, out=out, budget=_STREAMED_NODES, seed=seed)

    ours, theirs = setting.in_turn(
        streamed, lambda seed: setting.on_vllm("stream_sides:bare", run=setting.scratch / f"stream-{seed}")
    )
    rates = column(ours, "rate"), column(theirs, "rate")
    yield Comparison("Streaming `label`, steady state", "Bare vLLM in one process", "nodes/s", *rates, 0.95)
    tokens = median(ours, "tokens")
    yield (
        f"`label` reads {tokens:.0f} tokens for each node that it asks about, which is {tokens / 10:.0f} for each "
        f"labelled node at the default budget. vLLM's prefix cache has {median(ours, 'hit_rate'):.0%} of them."
    )


def rounds(setting: Setting) -> Iterator[Finding]:
    same = {"folder": setting.prepared(setting.cora).text, "rounds": _ROUNDS, "nodes": _NODES_PER_ROUND}
    ours, theirs = setting.in_turn(
        lambda _: setting.on_vllm("rounds_sides:on_the_pool", **same),
        lambda _: setting.on_vllm("rounds_sides:through_ray_data", **same),
    )
    work, loads = f"{_ROUNDS} dependent rounds of {_NODES_PER_ROUND} calls", max(column(ours, "loads"))
    yield Comparison(work, "Ray Data LLM", "s", column(ours, "seconds"), column(theirs, "seconds"), 3)
    yield f"Model loads of gclr over the {_ROUNDS} rounds: {loads}."


def choose(setting: Setting) -> Iterator[Finding]:
    same = {"model": setting.model, "repeats": setting.repeats, "nodes": _CHOSEN_NODES}
    found = setting.ours("choose_sides:both_sides", folder=setting.prepared(setting.cora).text, **same)
    rates, flops = (column(found["ours"], "rate"), column(found["plain"], "rate")), median(found["ours"], "flops")
    yield Comparison("`choose` on transformers", "One forward pass a prompt", "prompts/s", *rates, 2.5)
    yield (
        f"`choose` on transformers finds {median(found['ours'], 'hit_rate'):.0%} of its tokens in the prefix cache. "
        f"Its products with the weights, over its whole time, come to {flops / 1e9:,.0f} GFLOP/s: "
        f"{flops / found['peak']:.0%} of the measured {found['dtype']} peak of {found['peak'] / 1e9:,.0f}."
    )
