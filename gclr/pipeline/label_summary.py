"""What a finished `label` run hands to the writer."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from gclr.asking.classes import classes_named
from gclr.evidence.table import NO_ANSWER
from gclr.methods.gclr.metrics import contingency, normalised_information
from gclr.pipeline.base_run import Finished, Labels, asking_counts
from gclr.pipeline.label_run import LabelRun
from gclr.stages.columns import SOURCES, LabelColumns
from gclr.stages.count import Counts
from gclr.stages.write import Layout


def finish(run: LabelRun, labels: Labels) -> Finished:
    fitted, sizes, examples = run.fitted, labels.counts.sizes, np.bincount(run.given.labels, minlength=run.class_count)
    summary = run.summary(
        asking_counts(fitted.evidence.asked(), run.rounds),
        links={"weight": run.views.link_weight, "context": run.context},
        trust=asdict(fitted.trust),
        views=fitted.model.view_shares(),
        given=len(run.given),
        unlabelled=len(run.graph) - int(sizes.sum()),
        classes=[
            {**concept.model_dump(), "size": int(size), "examples": int(count)}
            for concept, size, count in zip(run.codebook.classes, sizes, examples, strict=True)
        ],
        metrics=hidden_label_scores(run, labels.counts),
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
    return Finished(labels, layout, summary, fitted.model, tensors, fitted.evidence)


def hidden_label_scores(run: LabelRun, counts: Counts) -> dict[str, Any] | None:
    """The only place that reads hidden labels. Names must match, but for NMI. A failed call is a wrong answer."""
    if not run.graph.label_names or not run.settings.hide_labels:
        return None
    classes = classes_named(run.graph.label_names, run.codebook)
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


def accuracy(counts: pd.DataFrame, column: str, class_of_label: np.ndarray) -> float | None:
    truth = class_of_label[counts["given_label"]]
    is_right = (counts[column] == truth) & (truth != NO_ANSWER)
    return float(np.average(is_right, weights=counts["count"])) if len(counts) else None


def macro_f1(counts: pd.DataFrame, class_of_label: np.ndarray, classes: np.ndarray | None = None) -> float:
    truth = class_of_label[counts["given_label"]]
    return float(f1_score(truth, counts["best"], labels=classes, average="macro", sample_weight=counts["count"]))
