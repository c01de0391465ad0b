"""`gclr explain`: why a node got its label, from what the run recorded."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.llm.prompt import Document, Templates
from gclr.llm.reasoning import REASONING_TOKENS, Reasoning
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.descriptions import telling_words
from gclr.pipeline.engines import Engines, cache_folder
from gclr.report.explanation import Explanation, Neighbour, account
from gclr.run.numbering import places_by_number
from gclr.run.result import Run, codebook_of
from gclr.run.stored_run import StoredRun
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import ModelSettings, parse
from gclr.views.keywords import content_words, stems

_SHOWN_NEIGHBOURS = 5


def explain(
    run: Run,
    node_id: str | int,
    *,
    reason: bool = False,
    model: str | None = None,
    endpoint: str | None = None,
    batch: str | Path | None = None,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """Why this node of a finished run got its label; print the result, or read its fields.

    With `reason`, the run's model (or `model`) also writes out its reasoning, unless it did so before it decided.
    """
    stored, progress = StoredRun(run), progress or Progress()
    summary, explanation = stored.summary, _recorded(stored, str(node_id))
    if (endpoint or batch) and not (reason or model):
        progress.warn(f"--{'batch' if batch else 'endpoint'} has no effect without --reason.")
    if not (reason or model) or (explanation.reasoning and not model):
        return explanation
    used = summary["llm"]["model"]
    if used is None and model is None:
        raise GclrError("This run used no model. Name one with --model to have it write its reasoning.")
    chosen = {name: value for name, value in summary["settings"].items() if name in ModelSettings.model_fields} | {
        "model": used and used["name"]
    }
    if not model and chosen.get("endpoint") and not endpoint:  # a folder may be anybody's, and must not decide that
        raise GclrError(
            f"This run used an endpoint. To send the node's text there, add --endpoint {chosen['endpoint']}"
        )
    if not model and chosen.get("batch") and not (batch or endpoint):
        raise GclrError("This run used batch files. To write one for the node, add --batch DIR.")
    settings = parse(ModelSettings, ({"model": model} if model else chosen) | {"endpoint": endpoint, "batch": batch})
    with RayCluster(address) as ray_cluster, Engines(ray_cluster, cache_folder(cache), progress) as engines:
        if (writer := engines.model(settings)) is None:
            raise GclrError("Reasoning needs a model, but the model is none.")
        prompt = Templates(PROMPT_TEMPLATES.parent).render(
            "explain",
            about=summary["settings"]["about"],
            name=explanation.label or next(iter(explanation.candidates)),
            description=Document.excerpt(explanation.description, 2000),
            document=Document.excerpt(explanation.text, 2000),
            linked=[Document.excerpt(each.text, 100) for each in explanation.neighbours],
        )
        with progress.stage("write the reasoning"):
            (written,) = writer.write([prompt], Reasoning, max_tokens=REASONING_TOKENS)
    if written is None:
        raise GclrError(f"The model wrote no reasoning: {writer.last_error}")
    return replace(explanation, afterthought=written.reasoning)


def _recorded(run: StoredRun, node_id: str) -> Explanation:
    summary, trace, assignments = run.summary, run.trace, run.stored
    if (row := pc.index(trace["id"], node_id).as_py()) < 0:
        raise GclrError(f"No node of this run has the id {node_id!r}. Its first is {trace['id'][0].as_py()!r}.")
    node = trace.slice(row, 1).to_pylist()[0] | assignments.slice(row, 1).to_pylist()[0]
    codebook, rows = codebook_of(summary), pa.array(node["neighbours"], pa.int64())
    candidates: dict[str, float] = defaultdict(float)  # merged classes add up
    split_from = next((each.get("split_from", ()) for each in run.classes if each["name"] == node["label"]), ())
    for number, share in zip(node["candidates"], node["probabilities"], strict=True):
        candidates[node["label"] if number in split_from else codebook.names[places_by_number(summary)[number]]] += (
            share
        )
    likeliest = node["label"] or next(iter(candidates))
    description = next((each.description for each in codebook.classes if each.name == likeliest), "")
    neighbours = [
        Neighbour(each["id"], each["label"] or "no label", each["source"], text)
        for each, text in zip(assignments.take(rows).to_pylist(), trace["text"].take(rows).to_pylist(), strict=True)
    ]
    own_stems = stems(" ".join(content_words(node["text"])))
    return Explanation(
        node_id=node_id,
        text=node["text"],
        label=node["label"],
        confidence=node["confidence"],
        source=node["source"],
        candidates=dict(candidates),
        description=description,
        words_in_text=[word for word in telling_words(description) if stems(word) <= own_stems],
        neighbour_labels=dict(Counter(each.label for each in neighbours).most_common()),
        neighbours=sorted(neighbours, key=lambda each: each.source == "graph")[:_SHOWN_NEIGHBOURS],
        llm_label=node["llm_label"],
        reasoning=node["reasoning"],
        account=account(summary, node),
    )
