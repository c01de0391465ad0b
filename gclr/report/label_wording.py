"""A label run's summary in plain words and a small table, the same in the terminal and on the page."""

from gclr.report.wording import calls_line, stop_lines
from gclr.run.summary import Summary

_SCORES = {
    "start_accuracy": "Before answers",
    "answer_accuracy": "Answers right",
    "accuracy": "Accuracy",
    "f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "nmi": "NMI",
}


def findings(summary: Summary) -> list[str]:
    llm, lines = summary.llm, []
    if summary.graph.edges["kept"] and summary.links.weight == 0:
        lines.append("The links do not follow the texts' topics, so they counted only as far as the evidence showed.")
    if llm.asked:
        lines += [calls_line(llm), summary.trust.verdict, *stop_lines(llm)]
    elif summary.updates:
        lines.append("No document was asked about: the run's earlier evidence taught the graph model.")
    else:
        labels = " and the given labels" if summary.given else ""
        lines.append(f"No document was asked about: the codebook's wording{labels} taught the graph model.")
    if summary.unlabelled:
        kept = (summary.metrics or {}).get("kept_accuracy")
        lines.append(
            f"{summary.unlabelled:,} documents are below the confidence of {summary.settings['min_confidence']:g} "
            "and have no label; their best guess is in predicted_label."
            + ("" if kept is None else f" Of the others, {kept:.1%} are right.")
        )
    return lines


def score_rows(summary: Summary) -> list[list[str]]:
    """Against the hidden labels, in percent. Empty if there are none."""
    known = {
        title: value for name, title in _SCORES.items() if (value := (summary.metrics or {}).get(name)) is not None
    }
    return (
        [["Scores, %", *known], ["Hidden labels", *(f"{100 * value:.1f}" for value in known.values())]] if known else []
    )
