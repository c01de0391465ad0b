"""`gclr sweep`: many `cluster` runs on one workbench, advanced together round by round."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gclr.errors import GclrError
from gclr.graph.readers import load_graph
from gclr.progress import Progress
from gclr.runs import RunFolder
from gclr.runtime.ray_cluster import RayCluster
from gclr.runtime.trials import Outcome
from gclr.settings import ClusterSettings, parse, read_yaml
from gclr.store import content_key
from gclr.sweeps.plan import SweepPlan
from gclr.sweeps.ranking import TrialKey
from gclr.sweeps.trial import TrialRecord, tune_members
from gclr.workflows.cluster_run import ClusterRun
from gclr.workflows.sweep_output import FILES, SweepResult, collect
from gclr.workflows.workbench import Workbench, cache_folder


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
    plan, progress = parse(SweepPlan, read_yaml(Path(file))), progress or Progress()
    if graph is None and plan.graph is None:
        raise GclrError(f"{file} names no graph; add `graph:` to it, or give --graph.")
    common = plan.settings | (read_yaml(Path(config)) if config else {}) | fixed
    points, seeds = plan.points(fixed), list(dict.fromkeys(plan.seeds if seed is None else [seed]))
    settings = {
        (index, each): parse(ClusterSettings, common | point | {"seed": each})
        for index, point in enumerate(points)
        for each in seeds
    }
    loaded = load_graph(plan.graph if graph is None else graph, edges, cache=cache_folder(cache))
    _check_rankable(plan.rank_by, loaded.given_labels is not None, loaded.adjacency.nnz > 0)
    with RayCluster(address) as ray_cluster, Workbench(loaded, ray_cluster, cache_folder(cache), progress) as bench:
        runs = {key: ClusterRun(bench, each) for key, each in settings.items()}
        ray_cluster.check_output(Path(out))
        fingerprint = content_key("sweep", loaded.digest(), [run.fingerprint for run in runs.values()])
        folder = RunFolder(Path(out).expanduser(), fingerprint, FILES, overwrite)
        with folder.claimed():
            progress.note(loaded.describe())
            work = folder.begin()
            paths = {key: work / f"trial-{key[0]}-{key[1]}.safetensors" for key in runs}
            waiting = {key: run for key, run in runs.items() if not paths[key].exists()}
            progress.note(_plan(len(points), len(seeds), list(waiting.values())))
            errors = _run_all(bench, waiting, lambda key, record: record.save(paths[key]))
            records = {key: TrialRecord.load(path) for key, path in paths.items() if key not in errors}
            return collect(bench, folder, plan.rank_by, common, points, runs, records, errors)


def _run_all(
    bench: Workbench, runs: dict[TrialKey, ClusterRun], save: Callable[[TrialKey, TrialRecord], None]
) -> dict[TrialKey, str]:
    """Questions go out from here, through the shared engines and cache; fine-tuning runs as Tune trials."""
    errors: dict[TrialKey, str] = {}
    active = dict(runs)
    tuning: list[TrialKey] = []

    def end_round(key: TrialKey, weights: list[Any], cross_fitted: np.ndarray | None) -> None:
        run = active[key]
        run.refinement.learn(weights)
        if run.rounds_left == 0:
            save(key, TrialRecord.of(bench.graph, run.refinement, cross_fitted))
            active.pop(key).forget()

    def fail(key: TrialKey, error: str) -> None:
        errors[key] = error
        del active[key]

    def receive(index: int, outcome: Outcome[Any]) -> None:
        if outcome.result is None:
            fail(tuning[index], str(outcome.error))
        else:
            end_round(tuning[index], *outcome.result)

    bench.train_starts([run.settings for run in runs.values()])
    while active:
        tuning.clear()
        for key, run in list(active.items()):
            try:
                if run.rounds_left:
                    run.ask()
                if run.refinement.members:
                    tuning.append(key)
                else:
                    end_round(key, [], None)
            except GclrError as error:
                fail(key, str(error))
        batch = [active[key] for key in tuning]
        jobs = [
            (run.refinement.views, run.refinement.lesson, run.refinement.members, not run.rounds_left) for run in batch
        ]
        with bench.progress.stage("run the trials"):
            bench.trials(tune_members, jobs, [run.settings for run in batch], on_outcome=receive)
    return errors


def _plan(point_count: int, seed_count: int, waiting: list[ClusterRun]) -> str:
    done = point_count * seed_count - len(waiting)
    calls = sum(run.question_calls for run in waiting)
    return (
        f"Plan: {point_count:,} settings × {seed_count} seeds"
        + (f"; {done:,} trials are already done" if done else "")
        + (
            f"; at most {calls:,} calls about nodes, of which equal ones are made once."
            if calls
            else "; no model calls."
        )
    )


def _check_rankable(rank_by: str, has_labels: bool, has_links: bool) -> None:
    if rank_by in ("conductance", "modularity") and not has_links:
        raise GclrError(f"Ranking by {rank_by} needs links, and the graph has none.")
    if rank_by not in ("label_free", "conductance", "modularity") and not has_labels:
        raise GclrError(f"Ranking by {rank_by} needs a label column, and the graph has none.")
