"""What a finished `label` run hands to the writer."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from gclr.asking.classes import classes_named, sets_named
from gclr.evidence.estimate import Estimate
from gclr.evidence.sets import are_same
from gclr.evidence.table import NO_ANSWER
from gclr.io.arrays import array
from gclr.io.shards import Shards
from gclr.methods.gclr.metrics import contingency, normalised_information
from gclr.pipeline.agreement import agreement
from gclr.pipeline.base_run import Finished, Labels, asking_counts
from gclr.pipeline.label_run import LabelRun
from gclr.stages.columns import SOURCES, LabelColumns
from gclr.stages.write import Layout


def finish(run: LabelRun, labels: Labels, reached: Estimate | None) -> Finished:
    fitted, sizes, examples = run.fitted, labels.counts.sizes, np.bincount(run.given.labels, minlength=run.class_count)
    agreed, trust = reached or agreement(run, fitted, labels), fitted.trust
    if (target := run.settings.target) is not None:
        trust = replace(trust, verdict="The answers stand for their own documents, and were followed for the others.")
    summary = run.summary(
        asking_counts(run.asked.where(run.asked.nodes < len(run.graph)), run.rounds),
        agreement=agreed and asdict(agreed),
        target=target and {"share": target, "proven": bool(agreed and (agreed.low or 0) >= target)},
        links={"weight": run.views.link_weight, "context": run.context},
        trust=asdict(trust),
        views=fitted.model.view_shares(),
        given=len(run.given),
        unlabelled=labels.counts.unlabelled,
        classes=[
            {**concept.model_dump(), "size": int(size), "examples": int(count)}
            for concept, size, count in zip(run.codebook.classes, sizes, examples, strict=True)
        ],
        metrics=hidden_label_scores(run, labels),
    )
    names = dict.fromkeys(("label", "llm_label", "predicted_label"), run.codebook.names)
    notes = run.notes(run.settings.reasoning != "none")
    layout = Layout(
        LabelColumns.assigned,
        LabelColumns.traced,
        {**names, "source": SOURCES, "given_label": run.graph.label_names},
        notes,
    )
    tensors = {} if run.liking is None else {"answer_prior": run.liking}
    return Finished(labels, layout, summary, fitted.model, tensors, fitted.evidence.then(run.checked))


def hidden_label_scores(run: LabelRun, labels: Labels) -> dict[str, Any] | None:
    """The only place that reads hidden labels. Names must match, but for NMI. A failed call is a wrong answer."""
    if not run.settings.hide_labels or not (labels.counts.final["given_label"] >= 0).any():
        return None
    if run.settings.multi_label:
        return _multi_label_scores(labels, sets_named(run.graph.label_names, run.codebook, True))
    classes, counts = classes_named(run.graph.label_names, run.codebook), labels.counts
    final, start, asked = (each[each["given_label"] >= 0] for each in (counts.final, counts.start, counts.asked))
    return {
        "accuracy": accuracy(final, "best", classes),
        "f1": macro_f1(final, classes, np.unique(classes[final["given_label"]])),
        "nmi": normalised_information(
            contingency(*(final[name].to_numpy() for name in ("given_label", "best", "count")))
        ),
        "kept_accuracy": accuracy(final[final["has_class"]], "best", classes),
        "start_accuracy": accuracy(start, "start", classes),
        "answer_accuracy": accuracy(asked, "llm_label", classes),
    }


def _multi_label_scores(labels: Labels, sets: np.ndarray) -> dict[str, float]:
    """Accuracy is the share of nodes that have just the right labels."""
    sums = labels.stages.collect(
        "score the labels", partial(_hits, labels.predictions, sets), labels.predictions.sharding
    )
    count, exact, hits, said_and_true = np.sum(sums, 0).tolist()
    return {"accuracy": exact / count, "micro_f1": 2 * hits / max(said_and_true, 1)}


def _hits(predictions: Shards, sets: np.ndarray, shard: int) -> list[int]:
    table = predictions.read(shard, "labels", "given_label")
    table = table.filter(array(table, "given_label") >= 0)
    said, true = array(table, "labels"), sets[array(table, "given_label")]
    hits = ((said[:, :, None] == true[:, None]) & (true[:, None] >= 0)).sum()
    return [len(table), (are_same(said, true) & (true[:, 0] >= 0)).sum(), hits, (said >= 0).sum() + (true >= 0).sum()]


def accuracy(counts: pd.DataFrame, column: str, class_of_label: np.ndarray) -> float | None:
    truth = class_of_label[counts["given_label"]]
    is_right = (counts[column] == truth) & (truth != NO_ANSWER)
    return float(np.average(is_right, weights=counts["count"])) if len(counts) else None


def macro_f1(counts: pd.DataFrame, class_of_label: np.ndarray, classes: np.ndarray | None = None) -> float:
    truth = class_of_label[counts["given_label"]]
    return float(f1_score(truth, counts["best"], labels=classes, average="macro", sample_weight=counts["count"]))
