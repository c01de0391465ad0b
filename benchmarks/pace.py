"""How fast `label` streams once it is under way."""

import tempfile
import time
from typing import Any

import numpy as np

import gclr
from gclr.io.progress import Progress


class Pace(Progress):
    """Notes when each batch of answers comes in."""

    def __init__(self) -> None:
        super().__init__()
        self._marks: list[tuple[float, int]] = []

    def update(self, done: int, total: int, unit: str) -> None:
        if unit == "nodes":
            self._marks.append((time.perf_counter(), done))

    def steady_rate(self) -> float:
        """Nodes a second: the slope of progress, less the first and last fifth, when calls are starting or draining."""
        edge = len(self._marks) // 5
        if edge < 2:
            raise gclr.GclrError(f"{len(self._marks)} batches are too few for a steady rate. Raise the budget.")
        seconds, done = np.array(self._marks[edge:-edge]).T
        return float(np.polyfit(seconds - seconds[0], done, 1)[0])


def paced_label(graph: Any, **options: Any) -> tuple[float, dict[str, Any]]:
    """The steady rate and the summary of one round on vLLM, with no answer in the cache and no encoder to wait for."""
    pace = Pace()
    options |= {"hide_labels": True, "encoder": "tfidf", "backend": "vllm", "rounds": 1}
    with tempfile.TemporaryDirectory() as empty_cache:
        summary = gclr.label(graph, **options, cache=empty_cache, progress=pace).summary
    return pace.steady_rate(), summary
