"""`gclr label`: ask about the most useful nodes, then let the graph model label them all."""

from functools import partial
from pathlib import Path
from typing import Any

from gclr.io.progress import Progress
from gclr.pipeline.base_run import Finished
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.label_summary import finish
from gclr.pipeline.out import check_codebook_is_elsewhere, run_once
from gclr.pipeline.target import spend
from gclr.pipeline.workbench import open_workbench
from gclr.run.result import Result
from gclr.settings import LabelSettings, load_settings


def label(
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
    """Give every document one of your own classes, and a confidence from 0 to 1.

    The setting `codebook` lists the classes: a list of names, a YAML file, a table of `name` and `description`, or
    another result. A model is asked about `budget` of the documents, or until a `target` is proven, and the others are
    learned from its answers. The other arguments and the result are as for `gclr.cluster`.

    >>> texts = ["Charged twice for one ride", "The front tyre is flat", "Please refund me", "The brakes squeak"]
    >>> gclr.label(texts, codebook=["Payments", "Bicycle repairs"], model="none").assignments.label.tolist()
    ['Payments', 'Bicycle repairs', 'Payments', 'Bicycle repairs']
    """
    chosen = load_settings(LabelSettings, config, settings)
    check_codebook_is_elsewhere(chosen.codebook, out)
    with open_workbench(graph, edges, chosen, address, cache, progress, out) as bench:
        run = LabelRun(bench, chosen)
        return run_once(run, out, overwrite, partial(compute, run))


def compute(run: LabelRun) -> Finished:
    for note in run.introduction():
        run.progress.note(note)
    reached = spend(run)
    return finish(run, run.decide(), reached)
