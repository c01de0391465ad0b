"""The folder that `--out` names, whose run is computed once."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gclr.errors import GclrError
from gclr.llm.model import Usage
from gclr.progress import Progress
from gclr.runs import SUMMARY, RunFolder, json_bytes, read_summary
from gclr.storage import absolute, locate, read_parquet
from gclr.store import content_key
from gclr.workflows.result import ASSIGNMENTS, Result, codebook_of
from gclr.workflows.workbench import Workbench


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


def _as_reused(summary: dict[str, Any]) -> dict[str, Any]:
    """`llm` counts this invocation, which called nothing; what the result first cost moves to `llm_first_run`."""
    first = summary.get("llm_first_run", summary["llm"])
    usage = Usage(cached=first["calls"] + first["cached"] - first["failed"])
    features = summary["features"] | {"encoded": 0}
    return summary | {"llm": first | asdict(usage) | {"engine_loads": 0}, "llm_first_run": first, "features": features}
