"""Rounds of calls, each of which depends on the one before: on gclr's pool, and through Ray Data LLM."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.speed.questions import label_questions, shuffled, spec_of
from benchmarks.speed.sides import Figures
from gclr.io.progress import Progress
from gclr.llm.requests import Choose
from gclr.llm.spec import ModelSpec
from gclr.llm.tokens import PromptEncoder
from gclr.runtime.engine_pool import EnginePool
from gclr.runtime.executor import quieten_ray_data
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import ModelSettings


def on_the_pool(model: str | None, folder: str, rounds: int, nodes: int) -> Figures:
    spec = spec_of(model, "vllm")
    with RayCluster() as ray_cluster, EnginePool(ray_cluster, spec, ModelSettings(), Progress()) as pool:
        ray_cluster.connect()

        def ask(questions: Sequence[Choose]) -> list[int]:
            return [int(np.argmax(reply.value)) for replies in pool(questions) for reply in replies.values()]

        return {"seconds": _play(ask, spec, folder, rounds, nodes), "loads": pool.loads}


def through_ray_data(model: str | None, folder: str, rounds: int, nodes: int) -> Figures:
    """One processor, with the same engine arguments and none of its optional stages. It scores first tokens only."""
    spec = spec_of(model, "vllm")
    with RayCluster() as ray_cluster:
        ray_cluster.connect()
        import ray.data
        from ray.data.llm import build_processor, vLLMEngineProcessorConfig

        from gclr.llm.vllm_backend import engine_arguments, scoring

        quieten_ray_data()
        encoder = PromptEncoder.of(spec)
        arguments = engine_arguments(spec, encoder.context_tokens)
        config = {
            "model_source": arguments.pop("model"),
            "engine_kwargs": arguments,
            "placement_group_config": None if spec.on_gpu else {"bundles": [{"CPU": 1}]},
            "runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(ray_cluster.total("CPU"))}},
        } | dict.fromkeys(("chat_template_stage", "tokenize_stage", "detokenize_stage"), False)
        processor = build_processor(
            vLLMEngineProcessorConfig(**config),
            preprocess=lambda row: {"sampling_params": scoring([int(each) for each in row["ids"]])},
            postprocess=lambda row: {"best": max(row["ids"], key=lambda each: row["logprobs"][0][each]["logprob"])},
        )

        def ask(questions: Sequence[Choose]) -> list[int]:
            choices = map(encoder.encode_choose, questions)
            rows = [{"prompt": "", "tokenized_prompt": tokens, "ids": tree.forks[()]} for tokens, tree in choices]
            return [row["best"] for row in processor(ray.data.from_items(rows, override_num_blocks=1)).take_all()]

        return {"seconds": _play(ask, spec, folder, rounds, nodes)}


def _play(ask: Callable[[Sequence[Choose]], list[int]], spec: ModelSpec, folder: str, rounds: int, nodes: int) -> float:
    """The seconds from a running Ray to the last answer. Each round's answers seed the choice of the next nodes."""
    graph, waiting = shuffled(folder)
    started = time.perf_counter()
    for _ in range(rounds):
        said = ask(label_questions(graph, waiting[:nodes], spec))
        waiting = np.random.default_rng(sorted(said)).permutation(waiting[nodes:])
    return time.perf_counter() - started
