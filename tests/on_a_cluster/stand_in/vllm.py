"""The part of vLLM that gclr calls, with no model in it. It favours the tokens that a prompt repeats, slowly.

Every engine and every prompt is logged to $STAND_IN_LOG.
"""

import asyncio
import hashlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import ray

__path__ = []
for name in (
    "exceptions",
    "inputs",
    "sampling_params",
    "v1",
    "v1.engine",
    "v1.engine.async_llm",
    "v1.engine.exceptions",
):
    sys.modules[f"vllm.{name}"] = sys.modules[__name__]

AsyncEngineArgs = SamplingParams = StructuredOutputsParams = SimpleNamespace
RequestOutputKind = SimpleNamespace(FINAL_ONLY=0)
tokens_input = list
SECONDS_PER_PROMPT = float(os.environ.get("STAND_IN_SECONDS", 0.03))


class VLLMClientError(Exception):
    pass


class EngineGenerateError(Exception):
    pass


@ray.remote(num_cpus=0, num_gpus=1)
class Shard:
    def gpus(self):
        return ray.get_gpu_ids()


def log(**facts):
    with open(os.environ["STAND_IN_LOG"], "a") as file:  # noqa: PTH123
        file.write(json.dumps({"pid": os.getpid(), **facts}) + "\n")


async def without_reading(backend, requests):
    """For benchmarks of many engines on few cores. It first waits until all of them have started."""
    from gclr.llm.requests import Reply

    async with backend._engine.turn:
        while Path(os.environ["STAND_IN_LOG"]).read_text().count("\n") < int(os.environ["STAND_IN_ENGINES"]):
            await asyncio.sleep(1)
        await asyncio.sleep(SECONDS_PER_PROMPT * len(requests))
    return [Reply([-float(at) for at in range(len(each.options))]) for each in requests]


class AsyncLLM:
    @classmethod
    def from_engine_args(cls, arguments):
        import gclr

        engine, group = cls(), ray.util.get_current_placement_group()
        engine.turn, engine.shards, gpus = asyncio.Lock(), [], [ray.get_gpu_ids()]
        if arguments.distributed_executor_backend == "ray":
            place = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy
            count = arguments.tensor_parallel_size * arguments.pipeline_parallel_size
            engine.shards = [Shard.options(scheduling_strategy=place(group, at)).remote() for at in range(count)]
            gpus = ray.get([shard.gpus.remote() for shard in engine.shards])
        log(
            bundles=group and group.bundle_specs,
            gpus=[int(gpu) for own in gpus for gpu in own],
            node=ray.get_runtime_context().get_node_id(),
            code=gclr.__file__,
        )
        if "STAND_IN_ENGINES" in os.environ:
            gclr.llm.vllm_backend.VllmBackend.answer = without_reading
        return engine

    async def generate(self, tokens, parameters, _request_id):
        async with self.turn:
            log(prompt=hashlib.sha256(str(tokens).encode()).hexdigest())
            await asyncio.sleep(SECONDS_PER_PROMPT)
        if hasattr(parameters, "logprob_token_ids"):
            scores = {each: SimpleNamespace(logprob=float(tokens.count(each))) for each in parameters.logprob_token_ids}
            output = SimpleNamespace(logprobs=[scores])
        else:
            fields = parameters.structured_outputs.json["properties"]
            text = json.dumps(dict.fromkeys(fields, "Notes on football, baking or astronomy"))
            output = SimpleNamespace(text=text, finish_reason="stop", token_ids=[0])
        yield SimpleNamespace(outputs=[output], prompt_token_ids=tokens, num_cached_tokens=0)

    async def check_health(self):
        pass

    def shutdown(self):
        pass
