"""A learn run's summary in plain words and a small table, the same in the terminal and on the page."""

import difflib
from collections.abc import Mapping
from typing import Any

from gclr.report.wording import calls_line
from gclr.run.summary import Summary


def step_line(step: Mapping[str, Any]) -> str:
    accuracy = "" if step["validation_accuracy"] is None else f"validation {step['validation_accuracy']:.0%}; "
    failed = f" Unusable replies: {step['failed']}." if step["failed"] else ""
    if step["step"] == 0:
        outcome = "the starting codebook"
    elif not step["changes"]:
        outcome = "nothing changed"
    else:
        count = len(step["changes"])
        outcome = f"{count} description{'s' * (count > 1)} rewritten, {'accepted' if step['accepted'] else 'rejected'}"
    return f"Step {step['step']}: {accuracy}{outcome}.{failed}"


def findings(summary: Summary) -> list[str]:
    llm, settings, steps, lines = summary.llm, summary.settings, summary.steps, []
    if len(steps) > 1:
        kept = max(step.step for step in steps if step.accepted)
        whose = f"that of step {kept}" if kept else "the starting one: no update was accepted"
        early = ", when validation had stopped improving" if len(steps) - 1 < summary.step_limit else ""
        lines.append(f"Learning ended at step {len(steps) - 1}{early}. The codebook is {whose}.")
    if llm.model is None:
        lines.append(
            "There was no model: the graph model labelled the documents, and typical terms describe the classes."
        )
    else:
        if settings["context"] is None and summary.links.context == "node" and summary.graph.edges["kept"]:
            lines.append("The links agree with neither the text nor the labels, so the predictor read no neighbours.")
        why = "as you set" if settings["decide"] != "auto" else "since the predictor did not beat it on validation"
        if summary.decided_by == "llm":
            why = "as you set" if settings["decide"] != "auto" else "since it did better on validation"
            lines.append(f"The predictor's answers stand, {why}; the graph model labelled the other documents.")
        else:
            lines.append(f"The graph model decided, {why}; the predictor's answers are in llm_label.")
        lines.append(calls_line(llm))
    if summary.split["test"] and not settings["hide_labels"]:
        lines.append("Held-out documents keep their given label; what was predicted for them is in predicted_label.")
    return lines


def score_rows(summary: Summary) -> list[list[str]]:
    """A header, then the predictor's and the graph model's accuracy in percent. Empty if nothing could be scored."""
    metrics, counts = summary.metrics or {}, summary.split
    validation, test = metrics["validation"], metrics["test"] or {}
    start = summary.steps[0].validation_accuracy if len(summary.steps) > 1 else None
    columns = {
        f"Validation ({counts['validation']:,})": (start, validation["llm"], validation["graph"]),
        f"Held out, asked ({test.get('asked', 0):,})": (
            None,
            test.get("llm_accuracy"),
            test.get("graph_accuracy_on_asked"),
        ),
        f"Held out ({counts['test']:,})": (None, None, test.get("graph_accuracy")),
    }
    columns = {title: values for title, values in columns.items() if set(values) != {None}}
    rows = [
        [name, *("" if (value := values[at]) is None else f"{100 * value:.1f}" for values in columns.values())]
        for at, name in enumerate(("Predictor, before learning", "Predictor", "Graph model"))
    ]
    return [["Accuracy, %", *columns], *(row for row in rows if any(row[1:]))] if columns else []


def word_diff(before: str, after: str) -> list[tuple[str, str]]:
    """Runs of words, each with the HTML element that marks it: `span` if kept, `del` or `ins`."""
    old, new, runs = before.split(), after.split(), []
    for kind, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        runs += [("span" if kind == "equal" else "del", old[old_from:old_to])]
        runs += [("ins", new[new_from:new_to])] * (kind != "equal")
    return [(element, " ".join(words)) for element, words in runs if words]
