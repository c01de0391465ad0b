"""report.html: one file that opens offline. All text in it is escaped."""

from collections.abc import Sequence
from typing import Any

import jinja2

from gclr.report import label_wording, learn_wording, wording

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("gclr.report", "."), autoescape=True)


def classes_page(summary: dict[str, Any], examples: Sequence[Sequence[tuple[str, str]]]) -> str:
    """Of `cluster` or `label`. `examples` holds the (id, text) of each class's typical nodes."""
    words = wording if summary["command"] == "cluster" else label_wording
    by_name = {each["name"]: nodes for each, nodes in zip(summary["classes"], examples, strict=True)}
    return _TEMPLATES.get_template("classes.html.jinja").render(
        summary=summary, findings=words.findings(summary), scores=words.score_rows(summary), examples=by_name
    )


def learn_page(summary: dict[str, Any], history: Sequence[dict[str, Any]]) -> str:
    return _TEMPLATES.get_template("learn.html.jinja").render(
        summary=summary,
        findings=learn_wording.findings(summary),
        scores=learn_wording.score_rows(summary),
        history=history,
        step_line=learn_wording.step_line,
        word_diff=learn_wording.word_diff,
    )
