"""Change a finished run under its lock, and write its files again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gclr.codebook import read_codebook
from gclr.errors import GclrError, naming_system_errors
from gclr.io.arrays import sparse
from gclr.io.parquet_rows import write_parquet
from gclr.io.progress import Progress
from gclr.report.atlas import Nodes
from gclr.report.breakdown import Breakdown
from gclr.report.page import run_page
from gclr.run.accuracy import audited_accuracy
from gclr.run.edits import EditedRun
from gclr.run.folder import ASSIGNMENTS, CODEBOOK, HISTORY, REPORT, SUMMARY, Content, RunFolder, json_bytes
from gclr.run.people import PEOPLE, people_bytes
from gclr.run.result import Result, Run, folder_of, home_of, id_dtype_of
from gclr.run.stored_run import REFIT, read_summary
from gclr.stages.count import to_show
from gclr.stages.views import SAMPLE_NODES
from gclr.views.partitions import links_between


@dataclass
class Correction:
    run: EditedRun
    _given: Run
    _folder: RunFolder
    _progress: Progress
    _has_edited_codebook: bool = False
    files: dict[str, Content] = field(default_factory=dict)  # beyond those that every correction writes

    def save(self, what: str) -> Result:
        """`what` is a sentence on the change."""
        run, summary, folder = self.run, self.run.summary, self._folder
        if self._has_edited_codebook:
            kept = folder.set_aside(CODEBOOK, "edited")
            self._progress.warn(f"Your edits of {CODEBOOK} are now the run's own. The file as you left it is {kept}.")
        summary.corrections = [*summary.corrections, what]
        with self._progress.stage("write the results"):
            folder.write(self.files | files_of(run), self._progress)
        return Result(summary, home_of(self._given), id_dtype_of(self._given))


@contextmanager
def correcting(run: Run, progress: Progress | None, changes_classes: bool = True) -> Iterator[Correction]:
    read_summary(folder_of(run))
    folder = RunFolder.existing(folder_of(run), (ASSIGNMENTS, CODEBOOK, REPORT, PEOPLE, REFIT))
    with naming_system_errors(), folder.claimed():
        correction, users = Correction(EditedRun(run), run, folder, progress or Progress()), folder.users_files()
        if edited := sorted({ASSIGNMENTS, SUMMARY, PEOPLE, REFIT} & set(users)):
            raise GclrError(f"{folder.path / edited[0]} was edited by you, and is never replaced.")
        if CODEBOOK in users:
            with suppress(*[] if changes_classes else [GclrError]):
                correction.run.take_over(read_codebook(folder.path / CODEBOOK))
                correction._has_edited_codebook = True
        yield correction


def files_of(run: EditedRun) -> dict[str, Content]:
    """Those that follow from its labels."""
    summary, labels = run.summary, run.labels()
    run.count(labels["class"].to_numpy())
    summary.accuracy = audited_accuracy(run, labels)
    history = json.loads((run.folder / HISTORY).read_bytes()) if summary.steps else []
    return {
        CODEBOOK: summary.codebook.to_yaml().encode(),
        REPORT: run_page(summary, _shown(run, labels), history),
        ASSIGNMENTS: lambda file: write_parquet(file, run.tables()),
        **({PEOPLE: people_bytes(run.people)} if len(run.people) else {}),
        SUMMARY: json_bytes(summary.as_dict()),
    }


def _shown(run: EditedRun, labels: pd.DataFrame) -> Nodes:
    """The links between classes are estimated from those of a sample."""
    summary, classes = run.summary, labels["class"].to_numpy()
    start, order = classes, run.shuffled(np.arange(len(run)))
    if summary.command == "cluster":
        start = run.assignments.column("start_cluster", np.int16)[labels["row"]]
    elif summary.command == "label":
        start = run.trace.column("start_class", np.int16)
    start = start if summary.command == "learn" else np.array(summary.places_by_number, np.int16)[start]
    nodes = pd.DataFrame(
        {"class": classes[order], "start": start[order], "confidence": labels["confidence"].to_numpy()[order]}
    )
    shown = to_show(nodes.assign(node=nodes.index), len(summary.classes))
    moves = (
        None
        if summary.command == "learn" or summary.updates
        else nodes.groupby(["start", "class"]).size().reset_index(name="count")
    )
    some, quoted = order[:SAMPLE_NODES], run.trace.take(order[shown["node"]], "id", "text")
    links = sparse(run.trace.take(some, "neighbours"), "neighbours", len(run))
    between = links_between(classes[some], classes, links, len(summary.classes))
    points = run.points(order[shown["node"]]) if run.space else None
    facts = (shown["class"].to_numpy(), shown["confidence"].to_numpy(), points, shown["start"].to_numpy())
    return Nodes(
        quoted["id"].to_pylist(),
        quoted["text"].to_pylist(),
        run.read_texts(order[shown["node"]]),
        *facts,
        between,
        moves,
        _broken_down(run, some, labels),
    )


def _broken_down(run: EditedRun, nodes: np.ndarray, labels: pd.DataFrame) -> Breakdown | None:
    if "by" not in run.trace.schema.names:
        return None
    sets = np.where((labels["class"].to_numpy()[nodes] >= 0)[:, None], run.sets()[labels["row"].to_numpy()[nodes]], -1)
    return Breakdown(run.trace.take(nodes, "by")["by"].to_pandas(), sets)
