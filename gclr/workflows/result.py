"""What a finished run of any command returns, whether just computed or found in its folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gclr.asking.rounds import Rounds
from gclr.codebook import Codebook, Concept
from gclr.evidence.table import Evidence
from gclr.method import METHOD
from gclr.report.atlas import Nodes
from gclr.report.page import run_page
from gclr.runs import FORMAT_VERSION, versions
from gclr.settings import RunSettings
from gclr.storage import Location
from gclr.workflows.saved_model import Space
from gclr.workflows.workbench import Workbench

ASSIGNMENTS = "assignments.parquet"


@dataclass(frozen=True)
class Result:
    assignments: pd.DataFrame
    codebook: Codebook
    summary: dict[str, Any]
    folder: Location | None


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
