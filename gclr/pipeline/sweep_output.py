"""A finished sweep as Python objects, and as the files of its folder."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import yaml

from gclr.errors import GclrError
from gclr.methods.sweeps.ranking import rank
from gclr.pipeline.sweep_host import SweepHost
from gclr.report.page import sweep_page
from gclr.report.sweep_files import plot_png, results_csv, trials_csv
from gclr.run.folder import FORMAT_VERSION, REPORT, SUMMARY, RunFolder, json_bytes
from gclr.run.summary import versions
from gclr.settings.locations import Location

FILES = ("results.csv", "trials.csv", "plot.png", "best.yaml", REPORT)


@dataclass(frozen=True)
class SweepResult:
    best: dict[str, Any] | None  # keywords for `cluster`; None if no settings were sound on every seed
    summary: dict[str, Any]
    folder: Location

    def raise_for_failures(self) -> None:
        trials = self.summary["trials"]
        if errors := [trial["error"] for trial in trials if trial["error"]]:
            raise GclrError(f"{len(errors)} of {len(trials)} trials failed (run again to retry them): {errors[0]}")
        if self.best is None:
            raise GclrError(f"There is no winner: every setting collapsed, or has no {self.summary['rank_by']} score.")


def collect(host: SweepHost, folder: RunFolder) -> SweepResult:
    bench, plan, common, errors, (scores, collapsed) = host.bench, host.plan, host.common, host.errors, host.scores()
    seeds, rank_by, points = plan.seeds, plan.ranked_by, list(dict.fromkeys(point for point, _ in host.trials()))

    def checked(point: str, names: Any) -> dict[str, Any]:
        with suppress(GclrError):  # drawn values may not go together; the trial has that error
            values = host.settings_of(point, seeds[0]).model_dump(mode="json")
            return {name: values[name] for name in names if name != "seed"}
        return json.loads(point)

    varied = {point: checked(point, json.loads(point)) for point in points}
    standings = rank(varied, seeds, scores, errors, collapsed, rank_by)
    first = standings[0]
    best = (
        checked(points[first.point], [*common, *first.settings]) if first.can_win and rank_by in first.scores else None
    )
    summary = {
        "format_version": FORMAT_VERSION,
        "command": "sweep",
        "of": plan.command,
        "settings": checked(
            points[first.point], [name for name in common if all(name not in each for each in varied.values())]
        ),
        "versions": versions(),
        "seeds": seeds,
        "rank_by": rank_by,
        "best": best,
        "standings": [asdict(standing) for standing in standings],
        "trials": [
            {"settings": varied[key[0]], "seed": key[1], "error": errors.get(key), "scores": scores.get(key, {})}
            for key in host.trials()
            if key in scores or key in errors
        ],
        "llm": asdict(host.usage) | {"asked": len(host.asked), "engine_loads": bench.engines.loads},
        "timings": bench.progress.timings(),
    }
    winner = (
        "# No settings were sound on every seed.\nno_winner: true\n"
        if best is None
        else yaml.safe_dump(best, allow_unicode=True)
    )
    plot = plot_png(summary)
    contents = (results_csv(summary), trials_csv(summary), plot, winner.encode(), sweep_page(summary, plot))
    folder.write(dict(zip(FILES, contents, strict=True)) | {SUMMARY: json_bytes(summary)}, bench.progress)
    folder.keep_node_files([])
    return SweepResult(best, summary, folder.path)
