"""`label` through Ray Data and the pool, and bare vLLM on the prompts that it sent."""

import os
import time
from pathlib import Path
from typing import Any

from benchmarks.pace import paced_label
from benchmarks.speed.questions import CODEBOOK, spec_of
from benchmarks.speed.sides import Figures
from gclr.llm.requests import Choose
from gclr.llm.tokens import PromptEncoder
from gclr.llm.transcript import TRANSCRIPT, read_transcript

_WARM_UP_PROMPTS = 16


def streamed(folder: str, **options: Any) -> Figures:
    rate, summary = paced_label(folder, codebook=CODEBOOK, **options)
    asked, read, cached = (summary["llm"][name] for name in ("asked", "prompt_tokens", "prefix_cached_tokens"))
    return {"rate": rate, "tokens": read / asked, "hit_rate": cached / read}


def bare(model: str | None, run: str) -> Figures:
    """One call with all the prompts, already tokenised, to an engine in this very process."""
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    from vllm import LLM, SamplingParams

    from gclr.llm.vllm_backend import engine_arguments, scoring, scoring_steps

    spec = spec_of(model, "vllm")
    encoder = PromptEncoder.of(spec)
    sent = [each.request for each in read_transcript(Path(run, TRANSCRIPT))]
    choices = [encoder.encode_choose(request) for request in sent if isinstance(request, Choose)]
    engine = LLM(**engine_arguments(spec, encoder.context_tokens))
    for part in (choices[:_WARM_UP_PROMPTS], choices[_WARM_UP_PROMPTS:]):
        steps = [([*tokens, *path], ids) for tokens, tree in part for path, ids in scoring_steps(tree)]
        prompts = [{"prompt_token_ids": tokens} for tokens, _ in steps]
        parameters, started = [SamplingParams(**scoring(ids)) for _, ids in steps], time.perf_counter()
        engine.generate(prompts, parameters, use_tqdm=False)
    return {"rate": len(part) / (time.perf_counter() - started)}
