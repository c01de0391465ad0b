"""What a finished run of any command returns, whether just computed or found in its folder."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gclr.codebook import Codebook, Concept
from gclr.errors import GclrError
from gclr.llm.model import Usage
from gclr.progress import Progress
from gclr.report.atlas import Nodes
from gclr.report.page import run_page
from gclr.runs import FORMAT_VERSION, SUMMARY, RunFolder, json_bytes, read_summary, versions
from gclr.settings import RunSettings
from gclr.storage import Location, absolute, locate, read_parquet, write_whole
from gclr.store import content_key
from gclr.workflows.saved_model import Space
from gclr.workflows.workbench import Workbench

ASSIGNMENTS = "assignments.parquet"


@dataclass(frozen=True)
class Result:
    assignments: pd.DataFrame
    codebook: Codebook
    summary: dict[str, Any]
    folder: Location | None


def run_once(
    bench: Workbench,
    out: str | Path | None,
    overwrite: bool,
    fingerprint: str,
    file_names: tuple[str, ...],
    compute: Callable[[RunFolder | None], Result],
) -> Result:
    """Compute the result, unless `out` already holds it."""
    folder = (
        None
        if out is None
        else run_folder(bench, out, overwrite, file_names, content_key(bench.graph.digest(), fingerprint))
    )
    with folder.claimed() if folder else nullcontext():
        bench.progress.note(bench.graph.describe())
        return (folder and _reuse(folder, bench.progress)) or compute(folder)


def run_folder(
    bench: Workbench, out: str | Path, overwrite: bool, file_names: tuple[str, ...], fingerprint: str
) -> RunFolder:
    bench.ray_cluster.check_output(locate(out))
    return RunFolder(locate(out), fingerprint, file_names, overwrite)


def check_codebook_is_elsewhere(codebook: object, out: str | Path | None) -> None:
    if out is not None and codebook == str(absolute(locate(out) / "codebook.yaml")):
        raise GclrError("This run's codebook.yaml would replace the one that it starts from; choose another --out.")


def summary_head(command: str, settings: RunSettings, bench: Workbench) -> dict[str, Any]:
    encoder = bench.encoder_spec(settings)
    return {
        "format_version": FORMAT_VERSION,
        "command": command,
        "settings": settings.model_dump(mode="json"),
        "versions": versions(),
        "graph": {"nodes": len(bench.graph), "edges": asdict(bench.graph.edge_counts)},
        "features": {"encoder": encoder and asdict(encoder), "encoded": bench.texts_encoded},
    }


def _reuse(folder: RunFolder, progress: Progress) -> Result | None:
    """The folder's own result, if it is this run's and is whole."""
    edited = folder.users_files()
    if not folder.is_complete or SUMMARY in edited or ASSIGNMENTS in edited:
        is_ours = folder.is_same_run and SUMMARY not in edited and (folder.path / SUMMARY).exists()
        if is_ours and "corrections" in read_summary(folder.path):
            raise GclrError(
                f"{folder.path} has your corrections, but a file of it is missing or edited, and computing it again "
                "would discard them. Choose another --out."
            )
        return None
    progress.note(f"{folder.path} already holds this run; nothing was computed again.")
    summary = _as_reused(json.loads((folder.path / SUMMARY).read_bytes()))
    folder.write({SUMMARY: json_bytes(summary)}, progress)
    return Result(read_parquet(folder.path / ASSIGNMENTS).to_pandas(), codebook_of(summary), summary, folder.path)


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


def check_new_file(file: str | Path, overwrite: bool) -> None:
    if locate(file).exists() and not overwrite:
        raise GclrError(f"{file} is there already. Add --overwrite, or choose another --out.")


def write_new_file(file: str | Path, content: bytes, overwrite: bool) -> None:
    check_new_file(file, overwrite)
    try:
        write_whole(locate(file), content)
    except OSError as error:
        raise GclrError(f"Cannot write {file}: {error.strerror}.") from error


def _as_reused(summary: dict[str, Any]) -> dict[str, Any]:
    """`llm` counts this invocation, which called nothing; what the result first cost moves to `llm_first_run`."""
    first = summary.get("llm_first_run", summary["llm"])
    usage = Usage(cached=first["calls"] + first["cached"] - first["failed"])
    features = summary["features"] | {"encoded": 0}
    return summary | {"llm": first | asdict(usage) | {"engine_loads": 0}, "llm_first_run": first, "features": features}
