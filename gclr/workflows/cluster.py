"""`gclr cluster`: start, then ask and fine-tune round by round, then name."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gclr.feedback.finetune import fine_tune
from gclr.graph.readers import load_graph
from gclr.progress import Progress
from gclr.runs import RunFolder
from gclr.runtime.ray_cluster import RayCluster
from gclr.runtime.trials import results_of
from gclr.settings import ClusterSettings, load_settings
from gclr.store import content_key
from gclr.workflows.cluster_output import FILES, collect
from gclr.workflows.cluster_run import ClusterRun
from gclr.workflows.engines import cache_folder
from gclr.workflows.result import Result, reuse
from gclr.workflows.workbench import Workbench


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

    `graph` is a folder, the name of a built-in data set, PyG `Data`, or a table of nodes (a data frame or an Arrow
    table) with its `edges`. Other keywords are settings, such as `k=7` or `budget="5%"`, and win over `config`.
    Nothing is written unless `out` is given. Raises `GclrError` for anything that the caller can fix.
    """
    chosen, progress = load_settings(ClusterSettings, config, settings), progress or Progress()
    loaded = load_graph(graph, edges, cache=cache_folder(cache))
    with RayCluster(address) as ray_cluster, Workbench(loaded, ray_cluster, cache_folder(cache), progress) as bench:
        run, folder = ClusterRun(bench, chosen), None
        if out is not None:
            ray_cluster.check_output(Path(out))
            folder = RunFolder(Path(out).expanduser(), content_key(loaded.digest(), run.fingerprint), FILES, overwrite)
        with folder.claimed() if folder else nullcontext():
            progress.note(loaded.describe())
            if folder and (finished := reuse(folder, progress)):
                return finished
            refine(run)
            return collect(run, folder)


def refine(run: ClusterRun) -> None:
    bench, refinement = run.bench, run.refinement
    if run.table and run.table.unknown_ids:
        bench.progress.note(f"Ignored {run.table.unknown_ids:,} answers whose ids are not in the graph.")
    bench.progress.note(run.plan())
    while run.rounds_left:
        run.ask()
        lesson = refinement.lesson
        jobs = [(refinement.views, lesson, member) for member in refinement.members]
        with bench.progress.stage("fine-tune the ensemble"):
            refinement.learn(results_of(bench.trials(fine_tune, jobs, [run.settings]), "Fine-tuning"))
