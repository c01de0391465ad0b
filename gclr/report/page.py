"""report.html: one file that opens offline. All text in it is escaped."""

from collections.abc import Sequence
from typing import Any

import jinja2

from gclr.report import learn_wording
from gclr.report.wording import findings, score_rows

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("gclr.report", "."), autoescape=True)


def cluster_page(summary: dict[str, Any], examples: Sequence[Sequence[tuple[str, str]]]) -> str:
    """`examples` holds the (id, text) of each cluster's typical nodes."""
    return _TEMPLATES.get_template("cluster.html.jinja").render(
        summary=summary, findings=findings(summary), scores=score_rows(summary), examples=examples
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
