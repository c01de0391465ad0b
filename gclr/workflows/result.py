"""What a finished run of any command returns, whether just computed or found in its folder."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from gclr.codebook import Codebook, Concept
from gclr.llm.model import Usage
from gclr.progress import Progress
from gclr.runs import FORMAT_VERSION, SUMMARY, RunFolder, json_bytes

ASSIGNMENTS = "assignments.parquet"


@dataclass(frozen=True)
class Result:
    assignments: pd.DataFrame
    codebook: Codebook
    summary: dict[str, Any]
    folder: Path | None


def reuse(folder: RunFolder, progress: Progress) -> Result | None:
    """The folder's own result, if it is this run's and is whole."""
    edited = folder.users_files()
    if not folder.is_complete or SUMMARY in edited or ASSIGNMENTS in edited:
        return None
    progress.note(f"{folder.path} already holds this run; nothing was computed again.")
    summary = _as_reused(json.loads((folder.path / SUMMARY).read_bytes()))
    folder.write({SUMMARY: json_bytes(summary)}, progress)
    return Result(pd.read_parquet(folder.path / ASSIGNMENTS), codebook_of(summary), summary, folder.path)


def codebook_of(summary: dict[str, Any]) -> Codebook:
    """The codebook as the run left it; the user may have edited codebook.yaml since."""
    classes = summary["classes"]
    return Codebook(classes=tuple(Concept(name=each["name"], description=each["description"]) for each in classes))


def parquet_bytes(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


def model_bytes(tensors: Mapping[str, np.ndarray], method: str) -> bytes:
    contiguous = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    return safetensors.numpy.save(contiguous, {"format_version": str(FORMAT_VERSION), "method": method})


def _as_reused(summary: dict[str, Any]) -> dict[str, Any]:
    """`llm` counts this invocation, which called nothing; what the result first cost moves to `llm_first_run`."""
    first = summary.get("llm_first_run", summary["llm"])
    usage = Usage(cached=first["calls"] + first["cached"] - first["failed"])
    features = summary["features"] | {"encoded": 0}
    return summary | {"llm": first | asdict(usage) | {"engine_loads": 0}, "llm_first_run": first, "features": features}
