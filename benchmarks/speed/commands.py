"""Whole commands, from the start of the process to its end."""

import compileall
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import yaml

from benchmarks.speed.results import Comparison, Finding, column, qualities
from benchmarks.speed.setting import ENVIRONMENT, Setting
from benchmarks.speed.sides import CHECKOUT, Figures, timed

_GRID: dict[str, list[float]] = {
    "alpha": [0.1, 0.3, 0.5, 0.7, 0.9],
    "beta": [0.05, 0.25, 0.5],
    "llm_percentile": [0, 50],
    "gnn_percentile": [0, 80],
}
_RUNS_TIMED = 3
_RELEASE_0_3 = "5be08bb"


def beside_peers(setting: Setting) -> Iterator[Finding]:
    """gclr's cache is empty. BERTopic's UMAP has been compiled, and gclr's encoder converted, by an earlier run."""

    def ours(folder: Path, count: int, seed: int) -> Figures:
        with tempfile.TemporaryDirectory() as empty_cache:
            return _run(setting, "cluster", folder, "-k", count, "--model", "none", "--seed", seed, cache=empty_cache)

    def theirs(side: str, folder: Path, count: int, _: int) -> Figures:
        return setting.peer(side, folder=folder, count=count)

    bertopic = ("BERTopic", "bertopic_side:named_clusters", 2)
    five_lines = ("Five lines of sentence-transformers and k-means", "five_lines_side:clusters", 1.5)
    for name, source in (("cora", setting.cora), ("arxiv-titles", setting.arxiv_titles)):
        if source is None:
            continue
        graph = setting.prepared(source)
        theirs(bertopic[1], graph.embedded, graph.classes, 0)
        for form, folder, peers in (
            ("Text", graph.text, [bertopic, five_lines]),
            ("Embeddings", graph.embedded, [bertopic]),
        ):
            sides = (partial(theirs, side, folder, graph.classes) for _, side, _ in peers)
            own, *others = setting.in_turn(partial(ours, folder, graph.classes), *sides)
            for (against, _, target), other in zip(peers, others, strict=True):
                times = column(own, "process_seconds"), column(other, "process_seconds")
                work, quality = f"{form} to named clusters, {name}", qualities("NMI", "nmi", own, other)
                yield Comparison(work, against, "s", *times, target, quality)


def demo(setting: Setting) -> Iterator[Finding]:
    """Each release has its own default models. Unless they are downloaded already, the first repeat is slow."""
    older, archive = setting.scratch / "older", setting.scratch / "older.zip"
    subprocess.run(["git", "archive", "--output", archive, _RELEASE_0_3], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(archive, older)
    compileall.compile_dir(older / "gclr", quiet=1)

    def run(checkout: Path, _: int) -> Figures:
        with tempfile.TemporaryDirectory() as empty:
            command = ["-m", "gclr", "cluster", "scipy", "-k", 9, "--out", f"{empty}/run", "--cache", f"{empty}/cache"]
            return {"seconds": timed([sys.executable, *command], ENVIRONMENT | {"PYTHONPATH": str(checkout)}, checkout)}

    ours, theirs = setting.in_turn(partial(run, CHECKOUT), partial(run, older))
    yield Comparison("`make demo`", "gclr 0.3.0", "s", column(ours, "seconds"), column(theirs, "seconds"), 2.5)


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
