"""Change a finished run under its lock, and write its files again."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gclr.codebook import Codebook, read_codebook
from gclr.errors import GclrError, naming_system_errors
from gclr.io.progress import Progress
from gclr.io.storage import parquet_bytes
from gclr.report.atlas import Nodes
from gclr.report.page import REPORT, run_page
from gclr.run.folder import SUMMARY, RunFolder, read_summary
from gclr.run.numbering import class_numbers, places_by_number
from gclr.run.result import ASSIGNMENTS, CODEBOOK, Result, Run, codebook_of, folder_of, id_dtype_of, with_ids_as
from gclr.run.stored_run import StoredRun


@contextmanager
def correcting(
    run: Run, progress: Progress | None, changes_classes: bool = True
) -> Iterator[tuple[StoredRun, Callable[[str], Result]]]:
    """The run, and a function that takes a sentence on what was changed in it and writes it back."""
    read_summary(folder_of(run))
    folder, progress = RunFolder.existing(folder_of(run), (ASSIGNMENTS, CODEBOOK, REPORT)), progress or Progress()
    with naming_system_errors(), folder.claimed():
        stored = StoredRun(run)
        if edited := sorted({ASSIGNMENTS, SUMMARY} & set(folder.users_files())):
            raise GclrError(f"{folder.path / edited[0]} was edited by you, and is never replaced.")
        for each, number in zip(stored.classes, class_numbers(stored.summary), strict=True):
            each["number"] = number
        has_edits = False
        if CODEBOOK in folder.users_files():
            with suppress(*[] if changes_classes else [GclrError]):
                _take_over(stored, read_codebook(folder.path / CODEBOOK))
                has_edits = True

        def save(correction: str) -> Result:
            if has_edits:
                kept = folder.set_aside(CODEBOOK, "edited")
                progress.warn(f"Your edits of {CODEBOOK} are now the run's own. The file as you left it is {kept}.")
            result = _save(stored, folder, progress, correction)
            place = {"folder": run.folder, "unwritten": run.unwritten} if isinstance(run, Result) else {}
            return replace(result, assignments=with_ids_as(result.assignments, id_dtype_of(run)), **place)  # type: ignore[arg-type]

        yield stored, save


def _take_over(run: StoredRun, edited: Codebook) -> None:
    """A class is known again by its name, or else by its place among names that kept theirs."""
    old, new = run.names, edited.names
    is_in_order = len(old) == len(new) and all(
        name not in old or name == was for was, name in zip(old, new, strict=True)
    )
    if set(old) != set(new) and not is_in_order:
        raise GclrError(
            f"You added, removed or moved classes in {run.folder / CODEBOOK}, so it no longer fits the run's labels. "
            "Move it out of the folder and try again, or label with it: gclr label GRAPH --codebook FILE"
        )
    concepts = edited.classes if is_in_order else [edited.classes[new.index(name)] for name in old]
    run.former_names = old
    run.relabel({was: concept.name for was, concept in zip(old, concepts, strict=True)})
    for own, concept in zip(run.classes, concepts, strict=True):
        own |= concept.model_dump()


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
