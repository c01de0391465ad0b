"""A finished sweep as Python objects, and as the files of its folder."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import yaml

from gclr.errors import GclrError
from gclr.io.storage import Location
from gclr.llm.model import Usage
from gclr.methods.sweeps.plan import SweepPlan
from gclr.methods.sweeps.ranking import Scores, TrialKey, rank
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.learn_run import LearnRun
from gclr.pipeline.workbench import Workbench
from gclr.report.page import REPORT, sweep_page
from gclr.report.sweep_files import plot_png, results_csv, trials_csv
from gclr.run.folder import FORMAT_VERSION, RunFolder, versions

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


def collect(
    bench: Workbench,
    folder: RunFolder,
    plan: SweepPlan,
    common: Mapping[str, Any],
    points: Sequence[dict[str, Any]],
    runs: Mapping[TrialKey, ClusterRun | LearnRun],
    scores: Scores,
    collapsed: Container[TrialKey],
    errors: Mapping[TrialKey, str],
) -> SweepResult:
    seeds, rank_by = [seed for point, seed in runs if point == 0], plan.ranked_by

    def checked(point: int, names: Any) -> dict[str, Any]:
        values = runs[point, seeds[0]].settings.model_dump(mode="json")
        return {name: values[name] for name in names if name != "seed"}

    varied = [checked(index, point) for index, point in enumerate(points)]
    standings = rank(varied, seeds, scores, collapsed, rank_by)
    first = standings[0]
    best = checked(first.point, [*common, *first.settings]) if first.can_win and rank_by in first.scores else None
    summary = {
        "format_version": FORMAT_VERSION,
        "command": "sweep",
        "of": plan.command,
        "settings": checked(0, [name for name in common if all(name not in point for point in points)]),
        "versions": versions(),
        "seeds": seeds,
        "rank_by": rank_by,
        "best": best,
        "standings": [asdict(standing) for standing in standings],
        "trials": [
            {"settings": varied[key[0]], "seed": key[1], "error": errors.get(key), "scores": scores.get(key, {})}
            for key in runs
        ],
        "llm": asdict(sum((run.usage for run in runs.values()), Usage()))
        | {"asked": len(set().union(*(run.asked_nodes for run in runs.values()))), "engine_loads": bench.engines.loads},
        "timings": bench.progress.timings(),
    }
    winner = (
        "# No settings were sound on every seed.\nno_winner: true\n"
        if best is None
        else yaml.safe_dump(best, allow_unicode=True)
    )
    plot = plot_png(summary)
    contents = (results_csv(summary), trials_csv(summary), plot, winner.encode(), sweep_page(summary, plot))
    folder.finish(contents, summary, bench.progress)
    return SweepResult(best, summary, folder.path)
