"""report.html: one file that opens offline. All text in it is escaped, and it may run no script but its own."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2

from gclr.report import cluster_wording, label_wording, learn_wording, sweep_wording, wording
from gclr.report.atlas import Nodes, atlas, colour_of
from gclr.report.overview import overview
from gclr.run.summary import LlmSummary, Summary

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("gclr.report", "."), autoescape=True)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}


def run_page(summary: Summary, nodes: Nodes, history: Sequence[dict[str, Any]] = ()) -> bytes:
    words: Any = {"cluster": cluster_wording, "learn": learn_wording, "label": label_wording}[summary.last_step]
    return _render(
        "learn" if history else "classes",
        summary,
        summary.llm_first_run or summary.llm,
        summary.timings,
        findings=[
            *wording.set_aside_lines(summary),
            *words.findings(summary),
            *wording.trust_lines(summary),
            *wording.correction_lines(summary),
        ],
        scores=words.score_rows(summary),
        quality=wording.quality_lines(summary),
        colour=colour_of(summary.classes),
        **overview(summary, nodes.breakdown),
        history=history,
        step_line=learn_wording.step_line,
        word_diff=learn_wording.word_diff,
        **atlas(nodes, summary.classes, summary.codebook.top_level),
    )


def sweep_page(summary: dict[str, Any], plot: bytes) -> bytes:
    findings, scores = sweep_wording.findings(summary), [row[1:] for row in sweep_wording.score_rows(summary)]
    cost = LlmSummary(model=None, answered=0, **summary["llm"]), summary["timings"]
    return _render("sweep", summary, *cost, findings=findings, scores=scores, plot=base64.b64encode(plot).decode())


def _render(name: str, summary: Any, llm: LlmSummary, timings: dict[str, float], **values: Any) -> bytes:
    script = resources.files("gclr.report").joinpath("map.js").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    cost = {"cost": wording.cost_rows(llm), "timings": wording.timings_line(timings)}
    page = _TEMPLATES.get_template(f"{name}.html.jinja")
    return page.render(summary=summary, script=script, script_hash=script_hash, **cost, **values).encode()
