"""`gclr sweep`: many runs of one command on one workbench."""

from pathlib import Path
from typing import Any

from gclr.errors import GclrError
from gclr.io.caches import content_key
from gclr.io.progress import Progress
from gclr.methods.sweeps.plan import SweepPlan
from gclr.pipeline.cluster_trials import ClusterTrials
from gclr.pipeline.learn_trials import LearnTrials
from gclr.pipeline.out import prepare, run_folder
from gclr.pipeline.sweep_output import FILES, SweepResult, collect
from gclr.pipeline.workbench import open_workbench
from gclr.settings import ClusterSettings, ColumnSettings, LearnSettings, parse, read_yaml


def sweep(
    file: str | Path,
    graph: Any = None,
    edges: Any = None,
    *,
    out: str | Path,
    overwrite: bool = False,
    config: str | Path | None = None,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
    seed: int | None = None,
    **fixed: Any,
) -> SweepResult:
    """Run the sweep that `file` describes, or resume it. `graph` and `seed` replace the file's.

    Other keywords are settings, fixed for every trial. Failed trials are in the result; see its `raise_for_failures`.
    """
    plan = parse(SweepPlan, read_yaml(file))
    if graph is None and plan.graph is None:
        raise GclrError(f"{file} names no graph; add `graph:` to it, or give --graph.")
    common = plan.settings | (read_yaml(config) if config else {}) | fixed
    points, seeds = plan.points(fixed), list(dict.fromkeys(plan.seeds if seed is None else [seed]))
    chosen = {(index, each): common | point | {"seed": each} for index, point in enumerate(points) for each in seeds}
    if varied := [name for point in points for name in point if name in ColumnSettings.model_fields]:
        raise GclrError(f"A sweep reads its graph once, so {varied[0]} cannot vary; move it to `settings`.")
    kind = ClusterSettings if plan.command == "cluster" else LearnSettings
    of_the_graph = {*ColumnSettings.model_fields, "device", "codebook", "answers"} & set(kind.model_fields)
    shared = parse(kind, {name: common[name] for name in common if name in of_the_graph})
    with open_workbench(plan.graph if graph is None else graph, edges, shared, address, cache, progress) as bench:
        trials = (ClusterTrials if plan.command == "cluster" else LearnTrials)(bench, chosen, plan.ranked_by)
        fingerprint = content_key("sweep", bench.graph.digest(), [run.fingerprint for run in trials.runs.values()])
        folder = run_folder(bench, out, overwrite, FILES, fingerprint)
        with folder.claimed():
            prepare(folder, bench)
            work = folder.begin()
            bench.engines.copy_answers_to(work)
            paths = {key: work / f"trial-{key[0]}-{key[1]}" for key in chosen}
            waiting = [key for key, path in paths.items() if not path.exists()]
            bench.progress.note(_plan(len(points), len(seeds), [trials.runs[key].most_calls for key in waiting]))
            errors = trials.run({key: paths[key] for key in waiting})
            scores, collapsed = trials.scores({key: path for key, path in paths.items() if key not in errors})
            return collect(bench, folder, plan, common, points, trials.runs, scores, collapsed, errors)


def _plan(point_count: int, seed_count: int, calls_of_waiting: list[int]) -> str:
    done, calls = point_count * seed_count - len(calls_of_waiting), sum(calls_of_waiting)
    return (
        f"Plan: {point_count:,} settings × {seed_count} seeds"
        + (f"; {done:,} trials are already done" if done else "")
        + (f"; at most {calls:,} calls, of which equal ones are made once." if calls else "; no model calls.")
    )
