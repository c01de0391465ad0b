"""Change a finished run under its lock, and write its files again."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from gclr.errors import GclrError
from gclr.progress import Progress
from gclr.report.atlas import Nodes
from gclr.report.numbering import class_numbers, places_by_number
from gclr.report.page import REPORT, run_page
from gclr.runs import SUMMARY, RunFolder, read_summary
from gclr.storage import locate, parquet_bytes
from gclr.workflows.result import ASSIGNMENTS, Result, codebook_of
from gclr.workflows.stored_run import StoredRun


@contextmanager
def correcting(run: str | Path, progress: Progress | None) -> Iterator[tuple[StoredRun, Callable[[str], Result]]]:
    """The run, and a function that takes a sentence on what was changed in it and writes it back."""
    read_summary(locate(run))
    folder = RunFolder.existing(locate(run), (ASSIGNMENTS, "codebook.yaml", REPORT))
    with folder.claimed():
        if edited := sorted({ASSIGNMENTS, SUMMARY} & set(folder.users_files())):
            raise GclrError(f"{folder.path / edited[0]} was edited by you, and is never replaced.")
        stored = StoredRun(run)
        for each, number in zip(stored.classes, class_numbers(stored.summary), strict=True):
            each["number"] = number
        yield stored, partial(_save, stored, folder, progress or Progress())


def _save(run: StoredRun, folder: RunFolder, progress: Progress, correction: str) -> Result:
    summary, table, places = run.summary, run.assignments, run.places()
    summary.setdefault("corrections", []).append(correction)
    for each, size in zip(run.classes, np.bincount(places[places >= 0], minlength=len(run.classes)), strict=True):
        each["size"] = int(size)
    if summary["command"] == "cluster":
        table["cluster"], summary["k"] = np.array(class_numbers(summary))[places], len(run.classes)
        for each in run.classes:
            each["cluster"] = each["number"]
    if "unlabelled" in summary:
        summary["unlabelled"] = int((places < 0).sum())
    earlier = table.get("start_cluster", run.trace["start_class"] if "start_class" in run.trace.column_names else None)
    earlier = None if earlier is None else np.array(places_by_number(summary))[np.asarray(earlier)]
    points = run.space.points if run.space else None
    nodes = Nodes(
        table["id"].tolist(), run.texts, places, table["confidence"].to_numpy(), run.adjacency, points, earlier
    )
    history = json.loads((run.folder / "history.json").read_bytes()) if summary["command"] == "learn" else []
    assignments = pa.Table.from_pandas(table, run.stored.schema, preserve_index=False).replace_schema_metadata()
    files = (parquet_bytes(assignments), codebook_of(summary).to_yaml().encode(), run_page(summary, nodes, history))
    folder.finish(files, summary, progress)
    return Result(table, codebook_of(summary), summary, run.folder)
