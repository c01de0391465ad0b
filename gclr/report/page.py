"""report.html: one file that opens offline. All text in it is escaped."""

from collections.abc import Sequence
from typing import Any

import jinja2

from gclr.report.wording import findings, score_rows

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("gclr.report", "."), autoescape=True)


def cluster_page(summary: dict[str, Any], examples: Sequence[Sequence[tuple[str, str]]]) -> str:
    """`examples` holds the (id, text) of each cluster's typical nodes."""
    return _TEMPLATES.get_template("cluster.html.jinja").render(
        summary=summary, findings=findings(summary), scores=score_rows(summary), examples=examples
    )
