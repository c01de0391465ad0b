"""What a finished run of any command returns, whether just computed or found in its folder."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gclr.asking.rounds import Rounds
from gclr.codebook import Codebook, Concept
from gclr.errors import GclrError
from gclr.evidence.table import Evidence
from gclr.io.progress import Progress
from gclr.io.storage import Location, locate
from gclr.pipeline.workbench import Workbench
from gclr.report.atlas import Nodes
from gclr.report.page import run_page
from gclr.run.folder import FORMAT_VERSION, Content, RunFolder, versions
from gclr.run.saved_model import Space
from gclr.settings import RunSettings
from gclr.settings.method import METHOD

ASSIGNMENTS, CODEBOOK = "assignments.parquet", "codebook.yaml"
_NAMED_SKIPS = 1000


@dataclass(frozen=True)
class Finished:
    """A run that was just computed. `contents` makes its files, in the order of their names."""

    assignments: pa.Table
    codebook: Codebook
    summary: dict[str, Any]
    contents: Callable[[], Sequence[Content]]


class Unwritten:
    """The files of a run that had no `out`. They go to a temporary folder once a command needs them."""

    def __init__(self, finished: Finished, file_names: tuple[str, ...]) -> None:
        self._finished, self._file_names = finished, file_names

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled result goes without them."""
        return type(None), ()

    @cached_property
    def folder(self) -> Path:
        path = Path(tempfile.mkdtemp(prefix="gclr-"))
        weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)
        with (folder := RunFolder(path, "unwritten", self._file_names, False)).claimed():
            folder.finish(self._finished.contents(), self._finished.summary, Progress())
        del self._finished  # which holds the whole graph
        return path


@dataclass(frozen=True)
class Result:
    """It can stand wherever a run's folder is expected, even if it has none."""

    assignments: pd.DataFrame
    codebook: Codebook
    summary: dict[str, Any]
    folder: Location | None
    unwritten: Unwritten | None = field(default=None, repr=False, compare=False)


Run = str | Path | Result


def folder_of(run: Run) -> Location:
    if not isinstance(run, Result):
        return locate(run)
    if folder := run.folder or (run.unwritten and run.unwritten.folder):
        return folder
    raise GclrError("This result has no files: it was made without `out`, and then pickled or copied.")


def with_ids_as(table: pd.DataFrame, dtype: Any) -> pd.DataFrame:
    """Inside gclr every id is text. A caller who gave whole numbers gets them back."""
    return table.astype({"id": dtype}) if dtype is not None and pd.api.types.is_integer_dtype(dtype) else table


def id_dtype_of(run: Run) -> Any:
    return run.assignments["id"].dtype if isinstance(run, Result) else None


def summary_head(command: str, settings: RunSettings, bench: Workbench) -> dict[str, Any]:
    encoder = bench.encoder_spec(settings)
    return {
        "format_version": FORMAT_VERSION,
        "method_version": METHOD.version,
        "command": command,
        "settings": settings.model_dump(mode="json"),
        "versions": versions(),
        "graph": {"nodes": len(bench.graph), "edges": asdict(bench.graph.edge_counts)},
        "features": {"encoder": encoder and asdict(encoder), "encoded": bench.texts_encoded},
    }


def asking_counts(asked: Evidence, rounds: Rounds) -> dict[str, int]:
    counts = {"asked": len(asked), "answered": len(asked.answered()), "rounds": rounds.done}
    return counts | {"unspent": rounds.budget - len(asked) if rounds.stopped_early else 0}


def skips(subjects: Sequence[str], last_error: str | None) -> dict[str, Any]:
    """What the model gave no answer about: nodes by their ids, clusters and classes."""
    return {"skipped": len(subjects), "skipped_ids": list(subjects[:_NAMED_SKIPS]), "last_error": last_error}


def codebook_of(summary: dict[str, Any]) -> Codebook:
    """The codebook as the run left it; the user may have edited codebook.yaml since."""
    classes = summary["classes"]
    return Codebook(classes=tuple(Concept(name=each["name"], description=each["description"]) for each in classes))


def page_bytes(
    bench: Workbench,
    space: Space,
    summary: dict[str, Any],
    assignments: pa.Table,
    earlier_classes: np.ndarray | None = None,
    history: Sequence[dict[str, Any]] = (),
) -> bytes:
    graph, names = bench.graph, pa.array([each["name"] for each in summary["classes"]], pa.string())
    classes, confidence = (
        pc.index_in(assignments["label"], names).fill_null(-1).to_numpy(),
        assignments["confidence"].to_numpy(),
    )
    with bench.progress.stage("draw the report"):
        nodes = Nodes(graph.ids, graph.text.of, classes, confidence, graph.adjacency, space.points, earlier_classes)
        return run_page(summary, nodes, history)
