"""The content of a learn run's summary.json."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import f1_score

from gclr.evidence.table import NO_ANSWER
from gclr.methods.vgrl.labelling import Labelling
from gclr.pipeline.learn_run import LearnRun
from gclr.run.result import skips, summary_head


def summarise(run: LearnRun, labelling: Labelling, labels: pa.ChunkedArray) -> dict[str, Any]:
    split, sizes = run.split, Counter(labels.to_pylist())
    examples = np.bincount(split.learned_from.classes, minlength=len(run.codebook.classes))
    return summary_head("learn", run.settings, run.bench) | {
        "links": {"weight": run.bench.views(run.settings).link_weight, "context": run.context},
        "split": {"fit": len(split.fit), "validation": len(split.validation), "test": len(split.held_out)},
        "classes": [
            {**concept.model_dump(), "size": sizes[concept.name], "examples": int(count)}
            for concept, count in zip(run.codebook.classes, examples, strict=True)
        ],
        "step_limit": run.step_limit,
        "steps": [
            {"step": each.step, "validation_accuracy": each.validation_accuracy, "accepted": each.accepted}
            for each in run.steps
        ],
        "decided_by": labelling.decider,
        "metrics": {"validation": labelling.validation_accuracy, "test": held_out_scores(run, labelling)},
        "llm": {
            "model": run.model_spec and asdict(run.model_spec),
            "optimizer_model": run.optimizer_spec and asdict(run.optimizer_spec),
            "asked": len(labelling.asked),
            "answered": int((labelling.llm_classes != NO_ANSWER).sum()),
            **asdict(run.usage),
            **skips(
                list(dict.fromkeys(subject for model in run.models for subject in model.skipped)),
                next((model.last_error for model in run.models if model.last_error), None),
            ),
            "engine_loads": run.bench.engines.loads,
        },
        "timings": run.bench.progress.timings(),
    }


def held_out_scores(run: LearnRun, labelling: Labelling) -> dict[str, Any] | None:
    """The only place where held-out labels are scored against. A failed call counts as a wrong answer."""
    nodes = run.split.held_out
    if not len(nodes):
        return None
    given, names = np.array(run.graph.given_labels, object), np.array([*run.codebook.names, None], object)
    predicted, asked = names[labelling.probabilities.argmax(1)], np.intersect1d(nodes, labelling.asked)

    def accuracy(labels: np.ndarray, on: np.ndarray) -> float | None:
        return float((labels[on] == given[on]).mean()) if len(on) else None

    by_graph = names[labelling.by_graph.argmax(1)]
    return {
        "accuracy": accuracy(predicted, nodes),
        "f1": float(f1_score(given[nodes], predicted[nodes], average="macro")),
        "graph_accuracy": accuracy(by_graph, nodes),
        "asked": len(asked),
        "llm_accuracy": accuracy(names[labelling.llm_classes], asked),
        "graph_accuracy_on_asked": accuracy(by_graph, asked),
    }
