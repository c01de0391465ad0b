"""gclr's feedback and the GCLR paper's, on one vLLM engine."""

import asyncio
import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.loading import Loaded, sharded_views
from benchmarks.speed.questions import CODEBOOK, shuffled, spec_of
from benchmarks.speed.sides import Figures
from gclr.asking.classes import classes_named
from gclr.asking.questions import SCORES
from gclr.codebook import Codebook, read_codebook
from gclr.evidence.beliefs import Beliefs
from gclr.io.caches import Store
from gclr.llm.backends import load_backend
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.llm.requests import Reply, Request, Write
from gclr.methods.gclr import PROMPT_TEMPLATES
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.methods.gclr.questions import ClusterQuestioner, offer
from gclr.methods.gclr.replies import Interpreter
from gclr.settings import ClusterSettings

_REPLY_TOKENS = 160


def all_sides(model: str | None, folder: str, repeats: int, nodes: int, single_nodes: int) -> Figures:
    """Every repeat takes new nodes, so that no side finds a whole prompt in the prefix cache."""
    spec, codebook, (graph, order) = spec_of(model, "vllm"), read_codebook(str(CODEBOOK)), shuffled(folder)
    settings = ClusterSettings(abstain=False)
    characters, beliefs = settings.characters_read(spec.on_gpu), _rough_classes(graph, codebook)
    truth = classes_named(graph.label_names, codebook)[graph.column("label", np.arange(len(graph)))]

    async def load() -> Any:
        return load_backend(spec)

    with asyncio.Runner() as loop, tempfile.TemporaryDirectory() as cache:
        backend, replies = loop.run(load()), []

        def engine(requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
            found = loop.run(backend.answer(requests))
            replies.extend(found)
            yield dict(enumerate(found))

        def ours(asked: np.ndarray) -> np.ndarray:
            reader = LanguageModel(engine, asdict(spec), Store(Path(cache, "answers.sqlite")))
            questioner = ClusterQuestioner(Templates(PROMPT_TEMPLATES), settings, characters, 1.0, codebook, [])
            nodes = np.sort(asked)
            offered = offer(settings, nodes, beliefs.of_rows(nodes), lambda: beliefs)
            found = zip(nodes, offered, questioner(reader, graph.sharded, nodes, offered), strict=True)
            scores = pa.Table.from_pylist(
                [{"node": node, "offered": own} | said for node, own, said in found if said], SCORES
            )
            return Interpreter(settings).evidence(nodes, beliefs.of_rows(nodes), scores, 1).labels_of(asked)

        def papers_way(asked: np.ndarray) -> np.ndarray:
            """The title comes first and must be one of the list, so a reply that is cut off still counts."""
            requests = [_request(text, codebook, characters) for text in graph.sharded.texts(asked)]
            texts = loop.run(_write_all(backend, requests, replies))
            return np.array([codebook.names.index(json.loads(re.findall(r'"[^"]*"', text)[1])) for text in texts])

        def measure(side: Callable[[np.ndarray], np.ndarray], asked: np.ndarray, at_once: int) -> Figures:
            replies.clear()
            started = time.perf_counter()
            said = np.concatenate([side(asked[first : first + at_once]) for first in range(0, len(asked), at_once)])
            seconds = time.perf_counter() - started
            counts = ("prompt_tokens", "prefix_cached_tokens", "output_tokens")
            tokens = {name: sum(getattr(reply, name) for reply in replies) / len(asked) for name in counts}
            return {"rate": len(asked) / seconds, "right": (said == truth[asked]).mean(), **tokens}

        ours(order[-8:])
        papers_way(order[-2:])
        figures: Figures = {"ours": [], "batched": [], "single": []}
        for batch in np.split(order[: repeats * (nodes + single_nodes)], repeats):
            figures["ours"].append(measure(ours, batch[:nodes], nodes))
            figures["batched"].append(measure(papers_way, batch[:nodes], nodes))
            figures["single"].append(measure(papers_way, batch[nodes:], 1))
        backend.close()
    return figures


def _rough_classes(graph: Loaded, codebook: Codebook) -> Beliefs:
    """Calibration needs a rough grouping of the nodes. It is a start's, which has seen no label."""
    views = sharded_views(graph).sample
    start = DiffusionStart.fit(views, len(codebook.classes), seed=0)
    return start.beliefs(views, start.weights)


def _request(text: str, codebook: Codebook, characters: int) -> Write:
    listed = "\n".join(f"- {each.name}: {each.description}" for each in codebook.classes)
    task = "Pick the cluster that suits the paper below. Reply in JSON with its title and your reasoning."
    fields = {"title": {"type": "string", "enum": codebook.names}, "reasoning": {"type": "string"}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    prompt = Prompt((f"Clusters:\n{listed}\n\n{task}\n\nPaper: ", Document.excerpt(text, characters)))
    return Write(prompt, schema, _REPLY_TOKENS)


async def _write_all(backend: Any, requests: Sequence[Write], replies: list[Reply]) -> list[str]:
    """Below the back end's `answer`, which would drop the text of a reply that is cut off."""
    results = await asyncio.gather(*map(backend.generate_text, requests))
    for result in results:
        counts = (len(result.prompt_token_ids), len(result.outputs[0].token_ids), result.num_cached_tokens)
        replies.append(Reply(None, None, *counts))
    return [result.outputs[0].text for result in results]
