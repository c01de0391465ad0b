"""Before a run is computed into a folder: keep what a person corrected there, and clear away damaged files."""

import json
from contextlib import suppress
from typing import Any

import pandas as pd

from gclr.errors import GclrError
from gclr.io.caches import content_key
from gclr.io.progress import Progress
from gclr.io.spreadsheet import csv_bytes
from gclr.io.storage import read_parquet, write_whole
from gclr.run.folder import SUMMARY, RunFolder
from gclr.run.result import ASSIGNMENTS, CODEBOOK, codebook_of

_CORRECTIONS = "corrections.csv"


def make_ready(folder: RunFolder, progress: Progress) -> None:
    summary = stored_summary(folder)
    damaged = folder.damaged_files() + [CODEBOOK] * _is_codebook_cut(folder, summary)
    # Without its summary, a run shows its corrections only in its rows.
    is_corrected = "corrections" in summary or (SUMMARY in damaged and len(_corrected_rows(folder)) > 0)
    if is_corrected and not folder.is_same_run:
        _keep_corrected_run(folder, summary, progress)
    elif is_corrected and damaged:
        raise cannot_repair(folder)
    for name in dict.fromkeys(damaged):
        kept = folder.set_aside(name, "cut")
        progress.warn(f"{name} was cut short, and is written again. What was left of it is in {kept}.")


def _is_codebook_cut(folder: RunFolder, summary: dict[str, Any]) -> bool:
    """YAML has no end to look for. A person who deletes the last classes leaves whole lines."""
    if "classes" not in summary or not (folder.path / CODEBOOK).is_file():
        return False
    content = (folder.path / CODEBOOK).read_bytes()
    return codebook_of(summary).to_yaml().encode().startswith(content) and not content.endswith(b"\n")


def stored_summary(folder: RunFolder) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(summary := json.loads((folder.path / SUMMARY).read_bytes()), dict):
            return summary
    return {}


def _corrected_rows(folder: RunFolder) -> pd.DataFrame:
    with suppress(OSError, ValueError, KeyError):
        table = read_parquet(folder.path / ASSIGNMENTS).to_pandas()
        return table.loc[table["source"] == "person", ["id", "label"]]
    return pd.DataFrame()


def _keep_corrected_run(folder: RunFolder, summary: dict[str, Any], progress: Progress) -> None:
    """Named by its content, so that a run which is resumed keeps one copy."""
    kept = folder.path / f"corrected-{content_key(summary.get('corrections'), summary.get('timings'))[:8]}"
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
