"""`gclr sweep`: many runs of one command on one workbench."""

from pathlib import Path
from typing import Any

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.methods.sweeps.plan import SweepPlan
from gclr.pipeline.out import prepare, run_folder
from gclr.pipeline.sweep_host import SweepHost
from gclr.pipeline.sweep_output import FILES, SweepResult, collect
from gclr.pipeline.workbench import open_workbench
from gclr.settings import ColumnSettings, parse, read_yaml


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
    plan = plan.narrowed(fixed, seed)
    kind, first = plan.settings_class, plan.probes()[0]
    of_the_graph = {*ColumnSettings.model_fields, "device", "codebook", "answers"} & set(kind.model_fields)
    shared = parse(kind, {name: value for name, value in (first | common).items() if name in of_the_graph})
    source = plan.graph if graph is None else graph
    with open_workbench(source, edges, shared, address, cache, progress, out, is_shared=True) as bench:
        host = SweepHost(bench, plan, common)
        with (folder := run_folder(bench, out, overwrite, FILES, host.fingerprint)).claimed(bench.lock):
            prepare(folder, bench)
            host.resume(folder.begin())
            bench.progress.note(_introduction(host))
            host.search()
            return collect(host, folder)


def _introduction(host: SweepHost) -> str:
    plan, done = host.plan, len(host.records)
    calls = max(plan.trial_count - done, 0) * max(run.most_calls for run in host.probes)
    return (
        f"Plan: {'up to ' * plan.is_steered}{plan.trial_count // len(plan.seeds):,} settings × {len(plan.seeds)} seeds"
        + (f"; {done:,} trials are already done" if done else "")
        + (f"; at most {calls:,} calls, of which equal ones are made once." if calls else "; no model calls.")
    )
