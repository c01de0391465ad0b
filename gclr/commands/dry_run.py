"""`--dry-run`: the calls, tokens and memory that a run would take. Only the model's tokenizer is loaded."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.llm.chat import chat_message
from gclr.llm.prompt import Prompt
from gclr.llm.requests import Choose, RowError
from gclr.llm.sizes import model_sizes
from gclr.llm.spec import ModelSpec
from gclr.llm.tokens import PromptEncoder
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.learn_run import LearnRun
from gclr.pipeline.sample_prompts import Calls, cluster_calls, label_calls, learn_calls
from gclr.pipeline.target import fewest_asked
from gclr.pipeline.workbench import Workbench, open_workbench
from gclr.report.forecast import EngineSize, Forecast, Step
from gclr.settings import ClusterSettings, LabelSettings, LearnSettings, RunSettings, load_settings
from gclr.settings.method import METHOD
from gclr.stages.views import SAMPLE_NODES

_COMMANDS: dict[str, Any] = {
    "cluster": (ClusterSettings, ClusterRun, cluster_calls),
    "learn": (LearnSettings, LearnRun, learn_calls),
    "label": (LabelSettings, LabelRun, label_calls),
}
_CHARACTERS_PER_TOKEN = 4
# They come to between a tenth and a third more than the peaks that benchmarks/scale.py measures.
_BASE_BYTES, _BYTES_PER_WORKER, _BYTES_PER_SAMPLED_NODE, _BYTES_PER_EDGE = 1.0e9, 0.8e9, 4900, 50
_BYTES_PER_STEP_ROW, _STORED_PER_NODE, _STORED_PER_EDGE = 320, 3300, 32
_STORED_PER_DIMENSION, _USUAL_DIMENSIONS = 6, 384  # of an embedding


def dry_run(
    command: str,
    graph: Any,
    edges: Any = None,
    *,
    config: str | Path | None = None,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Forecast:
    """Estimate a run's calls, tokens, memory and disk without making it. Print the result, or read its fields.

    `command` is "cluster", "learn" or "label", and the other arguments are that function's. With the settings
    `input_price` and `output_price`, each of a million tokens, the estimate has the cost in money too.
    """
    if command not in _COMMANDS:
        raise GclrError(f"There is a dry run of {', '.join(_COMMANDS)}, but not of {command!r}.")
    settings_class, run_class, calls_of = _COMMANDS[command]
    chosen = load_settings(settings_class, config, settings)
    with open_workbench(graph, edges, chosen, address, cache, progress) as bench:
        run = run_class(bench, chosen)
        bench.progress.note(bench.graph.describe())
        steps, engines = [], []
        if run.model_spec:
            specs = dict.fromkeys([run.model_spec, getattr(run, "optimizer_spec", run.model_spec)])
            try:
                count = _rough_count if chosen.is_hosted else PromptEncoder.of(run.model_spec).count
                steps = [_step(count, _as_sent(calls, chosen)) for calls in calls_of(run) if calls.count]
                engines = [_engine(spec, steps, chosen) for spec in specs if steps and not chosen.is_hosted]
            except (OSError, ValueError, RowError) as error:
                raise GclrError(f"Cannot use the model {run.model_spec.name}: {first_line(error)}") from error
        to_encode, prices = len(bench.graph) if run.encoder_spec else 0, (chosen.input_price, chosen.output_price)
        return Forecast(
            run.budget,
            steps,
            to_encode,
            _memory_bytes(bench, chosen),
            psutil.virtual_memory().total,
            engines,
            _disk_bytes(bench, _USUAL_DIMENSIONS if run.encoder_spec else bench.graph.embedding_width),
            fewest_asked(run) if getattr(chosen, "target", None) else run.budget,
            None if prices == (None, None) else (prices[0] or 0, prices[1] or 0),
        )


def _rough_count(prompt: Prompt) -> int:
    """A hosted model's tokenizer is not at hand."""
    return len(prompt.message + prompt.reply_opening) // _CHARACTERS_PER_TOKEN


def _as_sent(calls: Calls, settings: RunSettings) -> Calls:
    """A hosted model is told the options, and writes its choice out."""
    if not (settings.is_hosted and calls.options):
        return calls
    prompts = [Prompt((chat_message(Choose(each, calls.options)),)) for each in calls.prompts]
    return replace(calls, prompts=prompts, written_characters=len(json.dumps({"answer": max(calls.options, key=len)})))


def _step(count: Callable[[Prompt], int], calls: Calls) -> Step:
    read = np.mean(list(map(count, calls.prompts))) + calls.added_characters / _CHARACTERS_PER_TOKEN
    written = calls.written_characters / _CHARACTERS_PER_TOKEN
    # At best, bundles answer for their documents, but for those of the trial. At worst, all are asked for in vain.
    scale = calls.count / len(calls.prompts)
    in_bundles, spared = scale * sum(map(count, calls.bundles)), max(scale * calls.bundled - METHOD.bundle_trial, 0)
    most_calls, most_read = calls.count + math.ceil(scale * len(calls.bundles)), calls.count * read + in_bundles
    return Step(calls.what, most_calls, math.ceil(most_read), math.ceil(calls.count * written), round(spared * read))


def _engine(spec: ModelSpec, steps: list[Step], settings: RunSettings) -> EngineSize:
    weights, per_token = model_sizes(spec)
    tokens = max((step.prompt_tokens + step.output_tokens) // step.calls for step in steps)
    return EngineSize(spec.name, weights, per_token * tokens, spec.shards if spec.on_gpu else 0, settings.max_replicas)


def _memory_bytes(bench: Workbench, settings: RunSettings) -> int:
    """Of this machine, with Ray's own processes. A step over the links reads the whole of the last."""
    nodes, links = len(bench.graph), bench.graph.edge_counts.kept
    sampled = nodes if settings.reads_whole_graph else min(nodes, 2 * SAMPLE_NODES)
    workers = min(psutil.cpu_count() or 1, len(bench.graph.sharding)) * bench.stages.is_large
    held = _BYTES_PER_SAMPLED_NODE * sampled + _BYTES_PER_EDGE * links * settings.reads_whole_graph
    return int(_BASE_BYTES + held + _BYTES_PER_WORKER * workers + _BYTES_PER_STEP_ROW * nodes * (links > 0))


def _disk_bytes(bench: Workbench, dimensions: int) -> int:
    shards = bench.graph.nodes
    own = shards.file(0).stat().st_size * len(bench.graph) / len(shards.sharding.nodes(0))
    per_node = _STORED_PER_NODE + _STORED_PER_DIMENSION * dimensions
    return int(2 * own + per_node * len(bench.graph) + _STORED_PER_EDGE * bench.graph.edge_counts.kept)
