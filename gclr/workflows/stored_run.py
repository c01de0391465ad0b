"""A finished run as its folder holds it, to read or to correct."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.errors import GclrError
from gclr.graph.tables import read_table
from gclr.progress import Progress
from gclr.report.atlas import Nodes
from gclr.report.numbering import class_numbers, places_by_number
from gclr.report.page import REPORT, run_page
from gclr.runs import SUMMARY, RunFolder, read_summary
from gclr.storage import locate, parquet_bytes
from gclr.workflows.result import ASSIGNMENTS, Result, codebook_of
from gclr.workflows.saved_model import Space, read_space
from gclr.workflows.trace import TRACE

_ASSIGNED = ("id", "label", "confidence", "source", "llm_label")


class StoredRun:
    def __init__(self, run: str | Path) -> None:
        self.folder = locate(run)
        self.summary = read_summary(self.folder)
        self.trace, self.stored = read_table(self.folder / TRACE), read_table(self.folder / ASSIGNMENTS)
        if not set(_ASSIGNED) <= set(self.stored.column_names) or not self.stored["id"].equals(self.trace["id"]):
            raise GclrError(f"{self.folder / ASSIGNMENTS} no longer has the rows and columns that the run wrote.")
        self.classes: list[dict[str, Any]] = self.summary["classes"]

    @cached_property
    def assignments(self) -> pd.DataFrame:
        return self.stored.to_pandas()

    @cached_property
    def space(self) -> Space | None:
        return read_space(self.folder)

    @cached_property
    def adjacency(self) -> sp.csr_array:
        """The trace keeps no weights."""
        neighbours, count = self.trace["neighbours"], len(self.trace)
        starts = np.concatenate([[0], pc.list_value_length(neighbours).to_numpy().cumsum()])
        others = pc.list_flatten(neighbours).to_numpy()
        return sp.csr_array((np.ones(len(others), np.float32), others, starts), (count, count))

    @property
    def names(self) -> list[str]:
        return [each["name"] for each in self.classes]

    def places(self) -> np.ndarray:
        """Of each node's label among the classes, or -1."""
        return pd.Index(self.names).get_indexer(self.assignments["label"])

    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's likeliest classes as the run left them: their places today, and their probabilities."""
        numbers, shares = (
            pc.list_flatten(self.trace[name]).to_numpy().reshape(len(self.trace), -1)
            for name in ("candidates", "probabilities")
        )
        return np.array(places_by_number(self.summary))[numbers], shares

    def texts(self, rows: np.ndarray) -> list[str]:
        """Their openings."""
        return self.trace["text"].take(pa.array(rows, pa.int64())).to_pylist()

    def required_space(self) -> Space:
        if self.space is None:
            raise GclrError(
                f"{self.folder} is of gclr 0.1, which kept no features. Run its command again, with --overwrite."
            )
        return self.space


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
