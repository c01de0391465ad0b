"""The folder that `--out` names, whose run is computed once."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gclr.errors import GclrError
from gclr.io.caches import content_key
from gclr.io.progress import Progress
from gclr.io.storage import absolute, locate, read_parquet
from gclr.llm.model import Usage
from gclr.pipeline.workbench import Workbench
from gclr.report.wording import skip_lines
from gclr.run.folder import ENGINE_LOG, SUMMARY, RunFolder, json_bytes
from gclr.run.result import ASSIGNMENTS, CODEBOOK, Finished, Result, Unwritten, codebook_of, with_ids_as
from gclr.run.safekeeping import cannot_repair, make_ready, stored_summary


def run_once(
    bench: Workbench,
    out: str | Path | None,
    overwrite: bool,
    fingerprint: str,
    file_names: tuple[str, ...],
    compute: Callable[[RunFolder | None], Finished],
) -> Result:
    """Compute the result, unless `out` already holds it."""
    folder = (
        None
        if out is None
        else run_folder(bench, out, overwrite, file_names, content_key(bench.graph.digest(), fingerprint))
    )
    with folder.claimed() if folder else nullcontext():
        prepare(folder, bench)
        if (result := _reuse(folder, bench.progress) if folder else None) is None:
            finished = compute(folder)
            if folder:
                folder.finish(finished.contents(), finished.summary, bench.progress)
            place = (folder.path, None) if folder else (None, Unwritten(finished, file_names))
            result = Result(finished.assignments.to_pandas(), finished.codebook, finished.summary, *place)
    for line in skip_lines(result.summary):
        bench.progress.warn(line)
    return replace(result, assignments=with_ids_as(result.assignments, bench.graph.id_dtype))


def prepare(folder: RunFolder | None, bench: Workbench) -> None:
    bench.progress.note(bench.graph.describe())
    if folder is not None:
        bench.engines.log_file = folder.path / ENGINE_LOG
        make_ready(folder, bench.progress)


def run_folder(
    bench: Workbench, out: str | Path, overwrite: bool, file_names: tuple[str, ...], fingerprint: str
) -> RunFolder:
    bench.ray_cluster.check_output(locate(out))
    return RunFolder(locate(out), fingerprint, file_names, overwrite)


def check_codebook_is_elsewhere(codebook: object, out: str | Path | None) -> None:
    if out is not None and codebook == str(absolute(locate(out) / CODEBOOK)):
        raise GclrError("This run's codebook.yaml would replace the one that it starts from; choose another --out.")


def _reuse(folder: RunFolder, progress: Progress) -> Result | None:
    """The folder's own result, if it is this run's, is whole, and has no failed call to make again."""
    edited, stored = folder.users_files(), stored_summary(folder) if folder.is_same_run else {}
    if not folder.is_complete or SUMMARY in edited or ASSIGNMENTS in edited:
        if "corrections" in stored:
            raise cannot_repair(folder)
        return None
    if stored["llm"].get("skipped") and "corrections" not in stored:
        progress.note(f"Asking again about the {stored['llm']['skipped']:,} that got no answer.")
        return None
    progress.note(f"{folder.path} already holds this run; nothing was computed again.")
    summary = _as_reused(stored)
    folder.write({SUMMARY: json_bytes(summary)}, progress)
    return Result(read_parquet(folder.path / ASSIGNMENTS).to_pandas(), codebook_of(summary), summary, folder.path)


def _as_reused(summary: dict[str, Any]) -> dict[str, Any]:
    """`llm` counts this invocation, which called nothing; what the result first cost moves to `llm_first_run`."""
    first = summary.get("llm_first_run", summary["llm"])
    usage = Usage(cached=first["calls"] + first["cached"] - first["failed"])
    features = summary["features"] | {"encoded": 0}
    return summary | {"llm": first | asdict(usage) | {"engine_loads": 0}, "llm_first_run": first, "features": features}
