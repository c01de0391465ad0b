"""A sweep's tables and its plot, made from its summary."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gclr.io.spreadsheet import csv_bytes
from gclr.report.sweep_wording import SCORE_NAMES, point_name, shown_scores

_PLOTTED_POINTS = 40
_FLAWS = ("failed", "collapsed", "stopped")


def results_csv(summary: dict[str, Any]) -> bytes:
    rows = [
        {"rank": place, **each["settings"], **{flaw: each[flaw] for flaw in _FLAWS}}
        | {
            f"{name}_{part}": pair[at]
            for name, pair in each["scores"].items()
            for at, part in enumerate(("mean", "sd"))
        }
        for place, each in enumerate(summary["standings"], 1)
    ]
    return _csv(rows)


def trials_csv(summary: dict[str, Any]) -> bytes:
    return _csv(
        [
            {**each["settings"], "seed": each["seed"], "error": each["error"]}
            | {"measured_trust" if name == "trust" else name: value for name, value in each["scores"].items()}
            for each in summary["trials"]
        ]
    )


def plot_png(summary: dict[str, Any]) -> bytes:
    standings, names = summary["standings"][:_PLOTTED_POINTS], shown_scores(summary)
    figure = Figure(figsize=(4.5 + 2.6 * len(names), 1.5 + 0.28 * len(standings)), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        for place, each in enumerate(standings):
            if name in each["scores"]:
                mean, sd = each["scores"][name]
                colour = "0.65" if any(map(each.get, _FLAWS)) else "C1" if place == 0 else "C0"
                panel.errorbar(100 * mean, place, xerr=100 * sd, fmt="o", color=colour, markersize=5)
        panel.set_xlabel(f"{SCORE_NAMES[name]}, %")
        panel.grid(color="0.92")
    panels[0].set_yticks(range(len(standings)), list(map(point_name, standings)), parse_math=False, fontsize=9)
    panels[0].set_ylim(len(standings) - 0.5, -0.5)
    shown = (
        f"The best {len(standings)} of {len(summary['standings'])}"
        if len(summary["standings"]) > len(standings)
        else "All"
    )
    figure.suptitle(
        f"{shown} settings by {SCORE_NAMES[summary['rank_by']]}; mean ± sd of {len(summary['seeds'])} seeds"
    )
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _csv(rows: Sequence[dict[str, Any]]) -> bytes:
    return csv_bytes(pd.DataFrame(rows, dtype=object))
