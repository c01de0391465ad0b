"""`gclr update`: a new run, with a finished one's documents as they were and new ones labelled beside them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from gclr.codebook import read_codebook
from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.pipeline.arrivals import find_arrivals, kept_links, note_other_labels, present_label
from gclr.pipeline.base_run import Finished
from gclr.pipeline.label_summary import finish
from gclr.pipeline.newcomers import Host
from gclr.pipeline.out import run_once
from gclr.pipeline.target import spend
from gclr.pipeline.update_run import UpdateRun
from gclr.pipeline.update_settings import update_settings, without_table
from gclr.pipeline.update_writer import write_update
from gclr.pipeline.workbench import open_workbench
from gclr.run.edits import EditedRun
from gclr.run.folder import CODEBOOK
from gclr.run.result import Result, Run, id_dtype_of
from gclr.settings import LabelSettings, read_yaml
from gclr.settings.locations import absolute, locate
from gclr.stages.arrivals import graph_of
from gclr.stages.clean import clean
from gclr.stages.newcomers import find_known


def update(
    run: Run,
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
    """Add documents to a finished run, and return that as a new run. `graph` may hold only the new ones, or all.

    Earlier labels, classes and corrections stay. Only new and changed texts are encoded and asked about, with the run's
    own model and share of budget unless keywords give others. A group of them on a new topic becomes a class. The other
    arguments are as for `gclr.cluster`.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> len(run.assignments), len(gclr.update(run, "examples/new_tickets.csv").assignments)
    (216, 270)
    """
    earlier, given = EditedRun(run), (read_yaml(config) if config else {}) | settings
    progress, space = progress or Progress(), earlier.required_space()
    if out is not None and absolute(locate(out)) == absolute(earlier.folder):
        raise GclrError("An update is a new run, and leaves the earlier one as it is. Choose another --out.")
    _take_over_descriptions(earlier, progress)
    chosen, host = update_settings(earlier, graph, given, progress), Host(earlier)
    with open_workbench(graph, edges, chosen, address, cache, progress, out, host.outsiders) as bench:
        stages = host.stages_of(bench)
        known = find_known(stages, bench.graph, bench.by_id, host.old, host.tells_by_text)[0]
        arrivals, same = find_arrivals(earlier, bench.graph, known, host.order, _goes_by_index(graph, chosen), progress)
        if not chosen.hide_labels:
            note_other_labels(earlier, bench.graph, known, progress)
        if chosen.answers is not None:
            try:
                if arrivals.first_id is not None and "answers" not in given:
                    raise GclrError("Its ids are those of the earlier rows.")
                bench.answer_table(chosen.answers)
            except GclrError as error:
                if "answers" in given:
                    raise
                chosen = without_table(chosen, str(error), progress)
        stages = replace(stages.within("new"), node_count=arrivals.total)
        new = clean(
            stages,
            graph_of(stages, bench.graph, arrivals, same, kept_links(earlier, arrivals, host.order)),
            space.boilerplate,
        )
        bench.narrow(new, arrivals.read, stages, partial(present_label, earlier.summary))
        bench.boilerplate = space.boilerplate
        updating = UpdateRun(bench, chosen, earlier, host, arrivals)
        result = run_once(updating, out, overwrite, partial(compute, updating), write_update)
    result.id_dtype = result.id_dtype if result.id_dtype == id_dtype_of(run) else None
    return result


def _take_over_descriptions(run: EditedRun, progress: Progress) -> None:
    with suppress(GclrError):  # the file may have been moved away
        if set((edited := read_codebook(run.folder / CODEBOOK)).names) == set(run.summary.names):
            run.take_over(edited)
        else:
            progress.warn(f"Your edits of {CODEBOOK} are not used, since its names differ. Use gclr rename first.")


def _goes_by_index(graph: Any, chosen: LabelSettings) -> bool:
    """A data frame's own numbering, with any gaps that filtering has left."""
    if not isinstance(graph, pd.DataFrame | pd.Series) or chosen.id_column or graph.index.name:
        return False
    return graph.index.dtype.kind == "i" and "id" not in (str(each).lower() for each in getattr(graph, "columns", ()))


def compute(run: UpdateRun) -> Finished:
    run.find_new_classes()
    for note in run.introduction():
        run.progress.note(note)
    reached = spend(run)
    return finish(run, run.decide(), reached)
