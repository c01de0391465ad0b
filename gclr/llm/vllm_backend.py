"""The vLLM back end: one asynchronous engine, sharded over the placement group of the actor that holds it."""

import asyncio
import itertools
import json
import uuid
from collections.abc import Sequence
from typing import Any

from vllm import AsyncEngineArgs, SamplingParams
from vllm.exceptions import VLLMClientError
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineGenerateError

from gclr.errors import first_line
from gclr.llm.option_tree import OptionTree, TokenPath
from gclr.llm.patterns import held_to, without_patterns
from gclr.llm.requests import Choose, Reply, Request, RowError, Write
from gclr.llm.spec import ModelSpec
from gclr.llm.tokens import PromptEncoder, model_config

_IDS_PER_REQUEST = 128  # the smallest cap on `logprob_token_ids` among the supported versions
_ON_GPUS = {"max_num_batched_tokens": 8192}  # as for vLLM's offline batches; its asynchronous default favours latency
# Only whole blocks are found in the prefix cache, and the CPU's default block is half of a short prompt.
_ON_A_CPU = {"max_num_batched_tokens": 1024, "block_size": 32, "enforce_eager": True}


def engine_arguments(spec: ModelSpec, context_tokens: int, follows_patterns: bool = True) -> dict[str, Any]:
    return {
        "model": spec.name,
        "revision": spec.hub_revision,
        "dtype": spec.dtype,
        "max_model_len": context_tokens,
        "tensor_parallel_size": spec.tensor_parallel,
        "pipeline_parallel_size": spec.pipeline_parallel,
        "distributed_executor_backend": "ray" if spec.shards > 1 else "uni",
        **(_ON_GPUS | {"gpu_memory_utilization": spec.gpu_memory} if spec.on_gpu else _ON_A_CPU),
        "tokenizer_mode": "hf",  # as ours; `guidance` refuses Mistral's own older tokenizers
        "enable_prefix_caching": True,
        "generation_config": "vllm",  # not the checkpoint's own top-k and penalties
        # As in the transformers back end. xgrammar cannot compile a pattern as long as a sentence.
        "structured_outputs_config": {
            "backend": "guidance" if follows_patterns else "xgrammar",
            "disable_any_whitespace": True,
        },
        "disable_log_stats": True,
    }


def scoring_steps(tree: OptionTree) -> list[tuple[TokenPath, list[int]]]:
    """One request each: the tokens to add to the prompt, and those to score after them."""
    return [
        (path, ids[start : start + _IDS_PER_REQUEST])
        for path, ids in tree.forks.items()
        for start in range(0, len(ids), _IDS_PER_REQUEST)
    ]


def scoring(ids: list[int]) -> dict[str, Any]:
    """The sampling parameters that score these tokens. Their text is not needed, and costs time to look up."""
    return {"max_tokens": 1, "temperature": 0, "logprob_token_ids": ids, "detokenize": False}


class VllmBackend:
    def __init__(self, spec: ModelSpec) -> None:
        self._encoder = PromptEncoder.of(spec)
        # `guidance` ends the engine if the tokenizer has tokens that the model lacks, as the smaller Gemma 3s' does.
        self._follows_patterns = len(self._encoder.tokenizer) <= model_config(spec).vocab_size
        self._engine = AsyncLLM.from_engine_args(
            AsyncEngineArgs(**engine_arguments(spec, self._encoder.context_tokens, self._follows_patterns))
        )

    async def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return list(await asyncio.gather(*map(self._answer, requests)))

    async def generate_text(self, request: Write) -> Any:
        """vLLM's own result, whole or cut off."""
        return await self._generate(
            self._encoder.encode_write(request),
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            seed=request.seed,
            structured_outputs=StructuredOutputsParams(
                json=request.schema if self._follows_patterns else without_patterns(request.schema)
            ),
        )

    async def check_health(self) -> None:
        await self._engine.check_health()

    def close(self) -> None:
        self._engine.shutdown()

    async def _answer(self, request: Request) -> Reply:
        try:
            return await (self._choose(request) if isinstance(request, Choose) else self._write(request))
        except (RowError, VLLMClientError, EngineGenerateError) as error:
            return Reply(error=first_line(error.__cause__ or error))

    async def _choose(self, request: Choose) -> Reply:
        tokens, tree = self._encoder.encode_choose(request)
        scores: dict[TokenPath, list[float]] = {path: [] for path in tree.forks}

        async def score(path: TokenPath, ids: list[int]) -> Any:
            result = await self._generate([*tokens, *path], **scoring(ids))
            return [result.outputs[0].logprobs[0][token].logprob for token in ids], result.num_cached_tokens

        first, *others = steps = scoring_steps(tree)
        # The others wait for the first, so that they find the prompt in the prefix cache.
        results = [await score(*first), *await asyncio.gather(*itertools.starmap(score, others))]
        for (path, _), (found, _) in zip(steps, results, strict=True):
            scores[path] += found
        return Reply(tree.log_probabilities(scores), None, len(tokens), 0, results[0][1] or 0)

    async def _write(self, request: Write) -> Reply:
        result = await self.generate_text(request)
        output = result.outputs[0]
        counts = (len(result.prompt_token_ids), len(output.token_ids), result.num_cached_tokens or 0)
        if output.finish_reason != "stop":
            error = "the reply was cut off" if output.finish_reason == "length" else "vLLM could not follow the schema"
            return Reply(None, error, *counts)
        text = output.text if self._follows_patterns else held_to(request.schema, json.loads(output.text, strict=False))
        return Reply(text, None, *counts)

    async def _generate(self, tokens: list[int], **sampling: Any) -> Any:
        parameters = SamplingParams(output_kind=RequestOutputKind.FINAL_ONLY, **sampling)
        results = [result async for result in self._engine.generate(tokens_input(tokens), parameters, uuid.uuid4().hex)]
        return results[-1]
