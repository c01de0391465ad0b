"""The vLLM back end: one asynchronous engine, sharded over the placement group of the actor that holds it."""

import asyncio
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
from gclr.llm.requests import Choose, Reply, Request, RowError, Write
from gclr.llm.spec import ModelSpec
from gclr.llm.tokens import PromptEncoder

_IDS_PER_REQUEST = 128  # the smallest cap on `logprob_token_ids` among the supported versions


class VllmBackend:
    def __init__(self, spec: ModelSpec) -> None:
        self._encoder = PromptEncoder.of(spec)
        self._engine = AsyncLLM.from_engine_args(
            AsyncEngineArgs(
                model=spec.name,
                revision=spec.hub_revision,
                dtype=spec.dtype,
                max_model_len=self._encoder.context_tokens,
                tensor_parallel_size=spec.tensor_parallel,
                pipeline_parallel_size=spec.pipeline_parallel,
                distributed_executor_backend="ray" if spec.shards > 1 else "uni",
                enforce_eager=not spec.on_gpu,
                enable_prefix_caching=True,
                generation_config="vllm",  # not the checkpoint's own top-k and penalties
                # As in the transformers back end. xgrammar cannot compile a pattern as long as a sentence.
                structured_outputs_config={"backend": "guidance", "disable_any_whitespace": True},
                disable_log_stats=True,
            )
        )

    async def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return list(await asyncio.gather(*map(self._answer, requests)))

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
        # In turn, so that later forks find the prompt in the prefix cache.
        scores = {path: await self._next_token(tokens + list(path), ids) for path, ids in tree.forks.items()}
        return Reply(tree.log_probabilities(scores), prompt_tokens=len(tokens))

    async def _next_token(self, tokens: list[int], candidates: list[int]) -> list[float]:
        scores = []
        for start in range(0, len(candidates), _IDS_PER_REQUEST):
            ids = candidates[start : start + _IDS_PER_REQUEST]
            output = await self._generate(tokens, max_tokens=1, temperature=0, logprob_token_ids=ids)
            scores += [output.logprobs[0][token].logprob for token in ids]
        return scores

    async def _write(self, request: Write) -> Reply:
        tokens = self._encoder.encode_write(request)
        output = await self._generate(
            tokens,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            seed=request.seed,
            structured_outputs=StructuredOutputsParams(json=request.schema),
        )
        if output.finish_reason != "stop":
            error = "the reply was cut off" if output.finish_reason == "length" else "vLLM could not follow the schema"
            return Reply(None, error, len(tokens), len(output.token_ids))
        return Reply(output.text, None, len(tokens), len(output.token_ids))

    async def _generate(self, tokens: list[int], **sampling: Any) -> Any:
        parameters = SamplingParams(output_kind=RequestOutputKind.FINAL_ONLY, **sampling)
        results = [result async for result in self._engine.generate(tokens_input(tokens), parameters, uuid.uuid4().hex)]
        return results[-1].outputs[0]
