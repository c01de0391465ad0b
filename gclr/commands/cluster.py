"""`gclr cluster`: start, then ask and learn round by round, then name."""

from pathlib import Path
from typing import Any

from gclr.io.caches import open_store
from gclr.io.progress import Progress
from gclr.methods.gclr.finetune import fine_tune
from gclr.pipeline.cluster_output import FILES, collect
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.out import run_once
from gclr.pipeline.workbench import open_workbench
from gclr.run.folder import PICKS, RunFolder
from gclr.run.result import Finished, Result
from gclr.runtime.trials import results_of
from gclr.settings import ClusterSettings, load_settings


def cluster(
    graph: Any,
    edges: Any = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    config: str | Path | None = None,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Result:
    """Group a graph's nodes into named clusters.

    `graph` is a list or Series of texts, a file or folder, the name of a built-in data set, PyG `Data`, or a table of
    nodes (a data frame or an Arrow table) with its `edges`. Other keywords are settings, such as `k=7` or
    `budget="5%"`, and win over `config`. Nothing is written unless `out` is given. Raises `GclrError` for anything
    that the caller can fix and, with `batch`, `AnswersNeeded` until the results are there.
    """
    chosen = load_settings(ClusterSettings, config, settings)
    with open_workbench(graph, edges, chosen, address, cache, progress) as bench:
        run = ClusterRun(bench, chosen)

        def compute(folder: RunFolder | None) -> Finished:
            if folder:
                bench.engines.copy_answers_to(work := folder.begin())
                if run.model and not run.table:
                    run.refinement.rounds.memory = open_store(work, PICKS)
            refine(run)
            return collect(run)

        return run_once(bench, out, overwrite, run.fingerprint, FILES, compute)


def refine(run: ClusterRun) -> None:
    bench, refinement = run.bench, run.refinement
    if run.table and run.table.unknown_ids:
        bench.progress.note(f"Ignored {run.table.unknown_ids:,} answers whose ids are not in the graph.")
    bench.progress.note(run.plan())
    while run.rounds_left:
        run.ask()
        if refinement.members:
            course = refinement.course()
            jobs = [(*course, member) for member in refinement.members]
            with bench.progress.stage("fine-tune the ensemble"):
                refinement.learn(results_of(bench.trainer.weights(fine_tune, jobs, [run.settings]), "Fine-tuning"))
