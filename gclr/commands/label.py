"""`gclr label`: ask about the most useful nodes, then let the graph model label them all."""

import tempfile
from pathlib import Path
from typing import Any

from gclr.io.progress import Progress
from gclr.pipeline.label_output import FILES, collect
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.out import check_codebook_is_elsewhere, run_once
from gclr.pipeline.workbench import open_workbench
from gclr.run.folder import RunFolder
from gclr.run.result import Finished, Result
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
    """Give every node a class of a codebook, and a confidence.

    `graph` and the named keywords are as for `gclr.cluster`. Other keywords are settings, of which `codebook` is
    required: a file, a data frame, another result, or a list of names. Nothing is kept unless `out` is given.
    """
    chosen = load_settings(LabelSettings, config, settings)
    check_codebook_is_elsewhere(chosen.codebook, out)
    with open_workbench(graph, edges, chosen, address, cache, progress) as bench:
        run = LabelRun(bench, chosen)

        def compute(folder: RunFolder | None) -> Finished:
            for note in run.introduction():
                bench.progress.note(note)
            with tempfile.TemporaryDirectory(prefix="gclr-") as scratch:
                # Named by the run, so that a straggler of a killed one cannot add to another's answers.
                parts = folder.begin() / f"answers-{folder.fingerprint[:16]}" if folder else Path(scratch, "answers")
                asking = run.ask(parts)
            return collect(run, asking, run.decide(asking))

        return run_once(bench, out, overwrite, run.fingerprint, FILES, compute)
