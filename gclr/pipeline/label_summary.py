"""The content of a label run's summary.json."""

from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, normalized_mutual_info_score

from gclr.asking.classes import classes_named
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER
from gclr.pipeline.label_run import Asking, LabelRun
from gclr.run.result import asking_counts, skips, summary_head


def summarise(run: LabelRun, asking: Asking, beliefs: Beliefs, classes: np.ndarray) -> dict[str, Any]:
    sizes, examples = (
        np.bincount(each, minlength=run.class_count) for each in (classes[classes != NO_ANSWER], run.given.labels)
    )
    return summary_head("label", run.settings, run.bench) | {
        "links": {"weight": run.views.link_weight, "context": run.context},
        "trust": asdict(asking.fitted.trust),
        "views": asking.fitted.model.view_shares(),
        "given": len(run.given),
        "unlabelled": int((classes == NO_ANSWER).sum()),
        "classes": [
            {**concept.model_dump(), "size": int(size), "examples": int(count)}
            for concept, size, count in zip(run.codebook.classes, sizes, examples, strict=True)
        ],
        "metrics": _hidden_label_scores(run, asking, beliefs, classes),
        "llm": {
            "model": run.model_spec and asdict(run.model_spec),
            **asking_counts(asking.asked, asking.rounds),
            **asdict(asking.usage),
            **skips(run.skipped(asking), asking.last_error),
            "engine_loads": run.bench.engines.loads,
        },
        "timings": run.bench.progress.timings(),
    }


def _hidden_label_scores(run: LabelRun, asking: Asking, beliefs: Beliefs, classes: np.ndarray) -> dict[str, Any] | None:
    """The only place that reads hidden labels. Names must match, but for NMI. A failed call is a wrong answer."""
    labels = run.graph.given_labels
    if labels is None or not run.settings.hide_labels:
        return None
    known = np.flatnonzero([label is not None for label in labels])
    truth, best = classes_named(labels, run.codebook), beliefs.best
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    groups = np.array([numbers[label] for label in labels])

    def accuracy(predicted: np.ndarray, nodes: np.ndarray) -> float | None:
        return float(((predicted == truth) & (truth != NO_ANSWER))[nodes].mean()) if len(nodes) else None

    return {
        "accuracy": accuracy(best, known),
        "f1": float(f1_score(truth[known], best[known], labels=np.unique(truth[known]), average="macro")),
        "nmi": float(normalized_mutual_info_score(groups[known], best[known])),
        "kept_accuracy": accuracy(best, known[classes[known] != NO_ANSWER]),
        "start_accuracy": accuracy(run.start_beliefs.best, known),
        "answer_accuracy": accuracy(asking.asked.column(len(labels)), np.intersect1d(known, asking.asked.nodes)),
    }
