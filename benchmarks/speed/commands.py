"""Whole commands, from the start of the process to its end."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import yaml

from benchmarks.speed.results import Comparison, Finding, column, qualities
from benchmarks.speed.setting import ENVIRONMENT, Setting
from benchmarks.speed.sides import Figures, run_side

_GRID: dict[str, list[float]] = {
    "alpha": [0.1, 0.3, 0.5, 0.7, 0.9],
    "beta": [0.05, 0.25, 0.5],
    "llm_percentile": [0, 50],
    "gnn_percentile": [0, 80],
}
_RUNS_TIMED = 3


def beside_bertopic(setting: Setting, compiled: bool) -> Iterator[Finding]:
    """BERTopic's UMAP compiles itself on first use, and numba keeps the result. Cold, that cache is empty too."""

    def ours(folder: Path, count: int, seed: int) -> Figures:
        with tempfile.TemporaryDirectory() as empty_cache:
            return _run(setting, "cluster", folder, "-k", count, "--model", "none", "--seed", seed, cache=empty_cache)

    def theirs(folder: Path, count: int, _: int) -> Figures:
        with tempfile.TemporaryDirectory() as empty_cache:
            environment = ENVIRONMENT | ({} if compiled else {"NUMBA_CACHE_DIR": empty_cache})
            return run_side(
                setting.peers_python, "bertopic_side:named_clusters", environment, folder=folder, count=count
            )

    for name, source in (("cora", setting.cora), ("arxiv-titles", setting.arxiv_titles)):
        if source is None:
            continue
        graph = setting.prepared(source)
        if compiled:
            theirs(graph.embedded, graph.classes, 0)
        for form, folder, target in (("Text", graph.text, 1.5), ("Embeddings", graph.embedded, 2)):
            sides = setting.in_turn(partial(ours, folder, graph.classes), partial(theirs, folder, graph.classes))
            times = column(sides[0], "process_seconds"), column(sides[1], "process_seconds")
            work = f"{form} to named clusters, {name}"
            against = "BERTopic, compiled before" if compiled else "BERTopic, cold"
            yield Comparison(work, against, "s", *times, target, qualities("NMI", "nmi", *sides))


def sweep(setting: Setting) -> Iterator[Finding]:
    """Both sides find the texts encoded. The answers are simulated: the true labels."""
    graph, file = setting.prepared(setting.cora), setting.scratch / "sweep.yaml"
    file.write_text(yaml.safe_dump({"grid": _GRID}))
    points = list(itertools.product(*_GRID.values()))
    shared = ["-k", graph.classes, "--answers", graph.text / "nodes.parquet", "--budget", "10%"]

    def separately(seed: int) -> Figures:
        seconds = 0.0
        for point in points[:: len(points) // _RUNS_TIMED]:
            chosen = [f"--set={name}={value}" for name, value in zip(_GRID, point, strict=True)]
            seconds += _run(setting, "cluster", graph.text, *shared, *chosen, "--seed", seed)["process_seconds"]
        return {"process_seconds": seconds * len(points) / _RUNS_TIMED}

    ours, theirs = setting.in_turn(
        lambda seed: _run(setting, "sweep", file, "--graph", graph.text, *shared, "--seed", seed), separately
    )
    against = f"{len(points)} runs of `cluster`, scaled from {_RUNS_TIMED}"
    times = column(ours, "process_seconds"), column(theirs, "process_seconds")
    yield Comparison(f"A sweep of {len(points)} trials on cora", against, "s", *times, 10)


def warm(setting: Setting) -> Iterator[Finding]:
    """Into a new folder each time, so that only the cache helps. With a trust above 0, there is an ensemble."""
    graph = setting.prepared(setting.cora)
    model = ["--model", setting.model] if setting.model else []
    command = ["cluster", graph.text, "-k", graph.classes, "--set=trust=0.3", "--set=ensemble=trust", *model]
    _run(setting, *command)
    ours, theirs = setting.in_turn(
        lambda _: _run(setting, *command), lambda _: setting.ours("empty_ray:start_and_stop")
    )
    times = column(ours, "process_seconds"), column(theirs, "process_seconds")
    yield Comparison("A fully cached `cluster` on cora", "Starting and stopping an empty Ray", "s", *times, 1 / 3)


def _run(setting: Setting, *arguments: object, cache: str | None = None) -> Figures:
    with tempfile.TemporaryDirectory() as out:
        seconds = setting.command(*arguments, "--out", out, "--cache", cache or setting.cache)
        summary = json.loads(Path(out, "summary.json").read_text())
    return {"process_seconds": seconds, "nmi": summary["metrics"]["final"]["nmi"] if "metrics" in summary else None}
