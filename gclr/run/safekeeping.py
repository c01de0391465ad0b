"""Before a run is computed into a folder: keep what a person corrected there, and clear away damaged files."""

from contextlib import suppress

import pandas as pd

from gclr.errors import GclrError
from gclr.io.caches import content_key
from gclr.io.parquet_rows import ParquetRows
from gclr.io.progress import Progress
from gclr.io.spreadsheet import csv_bytes
from gclr.io.storage import write_whole
from gclr.run.folder import ASSIGNMENTS, CODEBOOK, SUMMARY, RunFolder
from gclr.run.summary import Summary

_CORRECTIONS = "corrections.csv"


def make_ready(folder: RunFolder, progress: Progress) -> None:
    summary = stored_summary(folder)
    damaged = folder.damaged_files() + [CODEBOOK] * _is_codebook_cut(folder, summary)
    # Without its summary, a run shows its corrections only in its rows.
    is_corrected = bool(summary and summary.corrections) or (SUMMARY in damaged and len(_corrected_rows(folder)) > 0)
    if is_corrected and not folder.is_same_run:
        _keep_corrected_run(folder, summary, progress)
    elif is_corrected and damaged:
        raise cannot_repair(folder)
    for name in dict.fromkeys(damaged):
        kept = folder.set_aside(name, "cut")
        progress.warn(f"{name} was cut short, and is written again. What was left of it is in {kept}.")


def _is_codebook_cut(folder: RunFolder, summary: Summary | None) -> bool:
    """YAML has no end to look for. A person who deletes the last classes leaves whole lines."""
    if summary is None or not (folder.path / CODEBOOK).is_file():
        return False
    content = (folder.path / CODEBOOK).read_bytes()
    return summary.codebook.to_yaml().encode().startswith(content) and not content.endswith(b"\n")


def stored_summary(folder: RunFolder) -> Summary | None:
    with suppress(OSError, ValueError):
        return Summary.model_validate_json((folder.path / SUMMARY).read_bytes())
    return None


def _corrected_rows(folder: RunFolder) -> pd.DataFrame:
    with suppress(GclrError, KeyError):
        batches = (batch.to_pandas() for _, batch in ParquetRows([folder.path / ASSIGNMENTS]).batches())
        return pd.concat(batch.loc[batch["source"] == "person", ["id", "label"]] for batch in batches)
    return pd.DataFrame()


def _keep_corrected_run(folder: RunFolder, summary: Summary | None, progress: Progress) -> None:
    """Named by its content, so that a run which is resumed keeps one copy."""
    kept = folder.path / f"corrected-{content_key(summary and (summary.corrections, summary.timings))[:8]}"
    folder.copy_to(kept)
    if len(rows := _corrected_rows(folder)):
        write_whole(kept / _CORRECTIONS, csv_bytes(rows, "utf-8-sig"))
    advice = f" To apply a person's labels again: gclr correct {folder.path} {kept / _CORRECTIONS}" if len(rows) else ""
    progress.warn(f"The run that is replaced had corrections, so it is kept in {kept}.{advice}")


def cannot_repair(folder: RunFolder) -> GclrError:
    return GclrError(
        f"{folder.path} has your corrections, but a file of it is missing, edited or cut short, and computing it again "
        "would undo them. Add --overwrite, which keeps them aside, or choose another --out."
    )
