"""The summary of a `cluster` run in plain words and a small table."""

from gclr.report.wording import METRIC_NAMES, calls_line, stop_lines
from gclr.run.summary import Summary


def score_rows(summary: Summary) -> list[list[str]]:
    """A header, then the scores before and after feedback, in percent. Empty without labels and links."""
    metrics = summary.metrics or {}
    known = [name for name in METRIC_NAMES if metrics["final"][name] is not None]
    stages = {"Start": metrics["start"], "Final": metrics["final"]}
    rows = [[stage, *(f"{100 * scores[name]:.1f}" for name in known)] for stage, scores in stages.items()]
    return [["Scores, %", *(METRIC_NAMES[name] for name in known)], *rows] if known else []


def findings(summary: Summary) -> list[str]:
    llm, lines = summary.llm, []
    if summary.k_candidates:
        others = ", ".join(str(each["k"]) for each in summary.k_candidates[1:])
        runners_up = f" Runners-up: {others}." if others else ""
        lines.append(f"Chose k = {summary.k_candidates[0]['k']}, the fewest clusters that fit nearly best.{runners_up}")
    lines += [summary.discovery.verdict] if summary.discovery else []
    lines += [*filter(None, (summary.links.verdict, summary.trust.verdict)), *stop_lines(llm)]
    if summary.members:
        alphas = [member["alpha"] for member in summary.members]
        lines.append(f"Feedback (mean α {sum(alphas) / len(alphas):.2f}) moved {summary.moved:,} documents.")
    elif summary.moved:
        lines.append(f"The answers moved {summary.moved:,} documents.")
    if scores := (summary.metrics or {})["answers"]:
        lines.append(
            f"By the label column, {scores['accuracy']:.0%} of the answers were right, "
            f"and the start on {scores['start_accuracy']:.0%} of the same documents."
        )
    if empty := sum(cluster.size == 0 for cluster in summary.classes):
        lines.append(f"{empty} of the {summary.k} clusters ended empty; a smaller k may suit this graph.")
    if llm.asked or llm.model:
        lines.append(calls_line(llm))
    return lines
