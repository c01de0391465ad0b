"""`gclr explain`: why a node got its label, from what the run recorded."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.llm.prompt import Document, Templates
from gclr.llm.reasoning import REASONING_TOKENS, Reasoning
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.descriptions import telling_words
from gclr.pipeline.engines import Engines, cache_folder
from gclr.report.explanation import Explanation, Neighbour, account
from gclr.run.result import Run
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
    """Why the document with this id got its label. Print the result, or read its fields.

    It uses only what the run recorded. With `reason`, the run's model (or `model`) also writes out its reasoning,
    unless it did so before it decided; for a hosted one, give `endpoint` or `batch` again.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> gclr.explain(run, 1001).label
    'Broken bike'
    """
    stored, progress = StoredRun(run), progress or Progress()
    summary, explanation = stored.summary, _recorded(stored, str(node_id))
    if (endpoint or batch) and not (reason or model):
        progress.warn(f"--{'batch' if batch else 'endpoint'} has no effect without --reason.")
    if not (reason or model) or (explanation.reasoning and not model):
        return explanation
    used = summary.llm.model
    if used is None and model is None:
        raise GclrError("This run used no model. Name one with --model to have it write its reasoning.")
    chosen = {name: value for name, value in summary.last_settings.items() if name in ModelSettings.model_fields}
    chosen["model"] = used and used["name"]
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
            about=summary.settings["about"],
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
    summary, (number,) = run.summary, run.nodes_with([node_id])
    if number < 0:
        first = run.assignments.take([0], "id")["id"][0].as_py()
        raise GclrError(f"No node of this run has the id {node_id!r}. Its first is {first!r}.")
    (node,) = run.records(np.array([number]), *run.trace.schema.names).to_pylist()
    candidates: dict[str, float] = defaultdict(float)  # merged classes add up
    split_from = next((each.split_from for each in summary.classes if each.name == node["label"]), [])
    for own, share in zip(node["candidates"], node["probabilities"], strict=True):
        candidates[node["label"] if own in split_from else summary.names[summary.places_by_number[own]]] += share
    likeliest = node["label"] or next(iter(candidates))
    description = next((each.description for each in summary.classes if each.name == likeliest), "")
    linked = np.array(node["neighbours"], int)
    around = run.records(linked).to_pandas().fillna({"label": "no label"})
    surest_first = around.sort_values("row").sort_values("source", key=lambda each: each == "graph", kind="stable")
    shown = surest_first[:_SHOWN_NEIGHBOURS]
    texts = run.trace.take(linked[shown.index], "text")["text"].to_pylist()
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
        neighbour_labels=dict(Counter(around["label"]).most_common()),
        neighbours=list(map(Neighbour, shown["id"], shown["label"], shown["source"], texts)),
        llm_label=node["llm_label"],
        reasoning=node["reasoning"],
        account=account(summary, node),
        novelty=node.get("novelty"),
        labels=node.get("labels"),
    )
