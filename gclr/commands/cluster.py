"""`gclr cluster`: have the model write the classes; or else start, ask and learn round by round, and name."""

from functools import partial
from pathlib import Path
from typing import Any

from gclr.io.progress import Progress
from gclr.pipeline.base_run import Finished
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.cluster_summary import finish
from gclr.pipeline.out import run_once
from gclr.pipeline.workbench import open_workbench
from gclr.run.result import Result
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
    """Sort documents into named groups.

    `graph` is the documents: a list or Series of texts, a data frame or Arrow table, a file or folder, PyG `Data`, or
    the name of a built-in data set. `edges` is a table of links between them, if a table of documents has any.

    Other keywords are settings, such as `k=7`, `about="Tickets; group them by team."` or `budget="5%"`. They win over
    those in the YAML file `config`. Files are kept only if `out` names a folder; `overwrite` replaces another run
    there. `cache` is the folder for embeddings and answers, and `address` that of a running Ray cluster.

    Returns a result with `assignments` (a row for each document), `codebook` and `summary`. Raises `GclrError` for
    anything that the caller can fix and, with `batch`, `AnswersNeeded` until the results are there.

    >>> result = gclr.cluster("examples/tickets.csv", text_columns="message", k=6, model="none")
    >>> result.assignments.label.nunique()
    6
    """
    chosen = load_settings(ClusterSettings, config, settings)
    with open_workbench(graph, edges, chosen, address, cache, progress, out) as bench:
        run = ClusterRun(bench, chosen)
        return run_once(run, out, overwrite, partial(compute, run))


def compute(run: ClusterRun) -> Finished:
    if run.table and run.table.unknown_ids:
        run.progress.note(f"Ignored {run.table.unknown_ids:,} answers whose ids are not in the graph.")
    run.progress.note(run.plan())
    run.discover()
    while run.refinement.rounds.left:
        run.ask_a_round()
        run.fine_tune()
    labels = run.decide()
    return finish(run, labels, *run.name(labels))
