"""The folder that `--out` names, whose run is computed once."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.io.scratch import ScratchFolder
from gclr.llm.model import Usage
from gclr.pipeline.base_run import BaseRun, Finished
from gclr.pipeline.workbench import Workbench
from gclr.pipeline.writer import file_names, write_run
from gclr.report.wording import skip_lines
from gclr.run.folder import ASSIGNMENTS, CODEBOOK, ENGINE_LOG, SUMMARY, RunFolder, json_bytes
from gclr.run.result import Result
from gclr.run.safekeeping import cannot_repair, make_ready, stored_summary
from gclr.run.summary import Summary
from gclr.settings.locations import absolute, locate

Run = TypeVar("Run", bound=BaseRun[Any])


def run_once(
    run: Run,
    out: str | Path | None,
    overwrite: bool,
    compute: Callable[[], Finished],
    write: Callable[[Run, Finished, RunFolder], Summary] | None = None,
) -> Result:
    """Compute the result, unless `out` already holds it. Without `out`, its files last as long as it does."""
    bench, names, fingerprint = run.bench, file_names(run, with_report=out is not None), run.identity.fingerprint
    scratch = ScratchFolder() if out is None else None
    folder = (
        RunFolder(scratch.path, fingerprint, names, False)
        if scratch
        else run_folder(bench, out, overwrite, names, fingerprint)
    )
    with folder.claimed(bench.lock):
        prepare(folder, bench)
        if (summary := _reuse(folder, bench.progress)) is None:
            run.begin(folder)
            summary = (write or partial(write_run, with_report=out is not None))(run, compute(), folder)
        result = Result(summary, scratch or folder.path, bench.graph.id_dtype)
    for line in skip_lines(summary):
        bench.progress.warn(line)
    return result


def prepare(folder: RunFolder, bench: Workbench) -> None:
    bench.progress.note(bench.graph.describe())
    bench.engines.log_file = folder.path / ENGINE_LOG if bench.lock else None
    make_ready(folder, bench.progress)
    bench.begin()


def run_folder(bench: Workbench, out: Any, overwrite: bool, file_names: tuple[str, ...], fingerprint: str) -> RunFolder:
    bench.ray_cluster.check_output(locate(out))
    return RunFolder(locate(out), fingerprint, file_names, overwrite)


def check_codebook_is_elsewhere(codebook: object, out: str | Path | None) -> None:
    if out is not None and codebook == str(absolute(locate(out) / CODEBOOK)):
        raise GclrError("This run's codebook.yaml would replace the one that it starts from; choose another --out.")


def _reuse(folder: RunFolder, progress: Progress) -> Summary | None:
    """The folder's own summary, if it is this run's, is whole, and has no failed call to make again."""
    edited, stored = folder.users_files(), stored_summary(folder) if folder.is_same_run else None
    if stored is None or not folder.is_complete or SUMMARY in edited or ASSIGNMENTS in edited:
        if stored and stored.corrections:
            raise cannot_repair(folder)
        return None
    if stored.llm.skipped and not stored.corrections:
        progress.note(f"Asking again about the {stored.llm.skipped:,} that got no answer.")
        return None
    progress.note(f"{folder.path} already holds this run; nothing was computed again.")
    # `llm` counts this invocation, which called nothing; what the result first cost moves to `llm_first_run`.
    first = stored.llm_first_run = stored.llm_first_run or stored.llm
    usage = Usage(cached=first.calls + first.cached - first.failed)
    stored.llm, stored.features.encoded = first.model_copy(update=asdict(usage) | {"engine_loads": 0}), 0
    folder.write({SUMMARY: json_bytes(stored.as_dict())}, progress)
    return stored
