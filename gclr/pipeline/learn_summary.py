"""What a finished `learn` run hands to the writer."""

from dataclasses import asdict
from typing import Any

import numpy as np

from gclr.pipeline.agreement import of_held_out_answers
from gclr.pipeline.base_run import Finished, Labels
from gclr.pipeline.label_summary import accuracy, macro_f1
from gclr.pipeline.learn_run import LearnRun
from gclr.stages.columns import SOURCES, SPLITS, LearnColumns
from gclr.stages.count import Counts
from gclr.stages.write import Layout


def finish(run: LearnRun, labels: Labels) -> Finished:
    split, classes = run.split, run.codebook.names
    examples = np.bincount(split.learned_from.classes, minlength=len(classes))
    asked = len(run.asked_nodes)
    summary = run.summary(
        {"optimizer_model": run.optimizer_spec and asdict(run.optimizer_spec), "asked": asked}
        | {"answered": asked - len(run.asker.skipped) if run.asker else 0},
        agreement=_agreement(run, labels.counts),
        links={"weight": run.views.link_weight, "context": run.context},
        split={"fit": len(split.fit), "validation": len(split.validation), "test": split.held_out},
        classes=[
            {**concept.model_dump(), "size": int(size), "examples": int(count)}
            for concept, size, count in zip(
                run.codebook.under(run.parents).classes, labels.counts.sizes, examples, strict=True
            )
        ],
        step_limit=run.step_limit,
        steps=[
            {name: getattr(each, name) for name in ("step", "validation_accuracy", "accepted")} for each in run.steps
        ],
        decided_by=run.decider,
        metrics={"validation": run.validation_accuracy, "test": held_out_scores(run, labels.counts)},
    )
    names = dict.fromkeys(("label", "llm_label", "predicted_label"), (*classes, *run.graph.label_names))
    own = {"source": SOURCES, "split": SPLITS, "given_label": run.graph.label_names}
    layout = Layout(LearnColumns.assigned, LearnColumns.traced, {**names, **own}, run.notes(True))
    tensors = {"option_prior": run.best.predictions.prior} if run.best else {}
    return Finished(labels, layout, summary, run.graph_model, tensors, history=[asdict(step) for step in run.steps])


def _agreement(run: LearnRun, counts: Counts) -> dict[str, Any] | None:
    rows = counts.asked[counts.asked["llm_label"] >= 0]
    if rows.empty:
        return None
    misses = np.repeat((rows["start"] != rows["llm_label"]).to_numpy(), rows["count"])
    kept = float(np.average(rows["best"] == rows["llm_label"], weights=rows["count"]))
    unasked = len(run.pool) - len(run.asked_nodes)
    return asdict(of_held_out_answers(misses, unasked, kept, is_fair=run.settings.query == "random" or not unasked))


def held_out_scores(run: LearnRun, counts: Counts) -> dict[str, Any] | None:
    """The only place where held-out labels are scored against. A failed call counts as a wrong answer."""
    if not run.split.held_out:
        return None
    final, by_graph, asked = (
        each[each["split"] == SPLITS.index("test")] for each in (counts.final, counts.start, counts.asked)
    )
    return {
        "accuracy": accuracy(final, "best", run.label_of_given),
        "f1": macro_f1(final, run.label_of_given),
        "graph_accuracy": accuracy(by_graph, "start", run.label_of_given),
        "asked": int(asked["count"].sum()),
        "llm_accuracy": accuracy(asked, "llm_label", run.label_of_given),
        "graph_accuracy_on_asked": accuracy(asked, "start", run.label_of_given),
    }
