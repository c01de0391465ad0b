"""Time, memory and accuracy of `cluster` and `label` on generated graphs of growing size, with simulated answers."""

import argparse
import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks.generated import planted_parts
from benchmarks.harness import print_header, print_row
from gclr.codebook import Codebook, Concept

_FEW, _MANY = 10, 300
_WATCH_EVERY_SECONDS = 1
_CASES = {
    "cluster": (_FEW, ["cluster", "-k", str(_FEW)]),
    "label": (_FEW, ["label", "--hide-labels"]),
    "target": (_FEW, ["label", "--hide-labels", "--target", "0.95", "--budget", "100%"]),
    "label-many": (_MANY, ["label", "--hide-labels"]),
    "dmon": (_FEW, ["cluster", "-k", str(_FEW), "--method", "dmon", "--set", "members=1"]),
}


def write_graph(folder: Path, nodes: int, classes: int) -> None:
    """Ten links a node. The answers are the planted classes; a class is described by three of its own words."""
    for name in ("nodes", "edges", "answers"):
        (folder / name).mkdir(parents=True)
    for number, (rows, edges) in enumerate(planted_parts(nodes, classes)):
        for name, table in (("nodes", rows), ("edges", edges), ("answers", rows.select(["id", "label"]))):
            pq.write_table(table, folder / name / f"part-{number:04d}.parquet", compression="zstd")
    described = (
        Concept(name=f"class {at}", description=f"class{at}w0, class{at}w1, class{at}w2") for at in range(classes)
    )
    (folder / "codebook.yaml").write_text(Codebook(classes=tuple(described)).to_yaml())


@dataclass
class Cost:
    seconds: float = 0
    memory: int = 0  # the most bytes that all its processes held together, a shared page counted once
    own_memory: int = 0  # of the first process, shared pages included
    disk: int = 0  # by which the use of the disk grew, at most


def watch(command: list[str], code: Path | None, disk: Path) -> Cost:
    started, used, cost = time.perf_counter(), shutil.disk_usage(disk).used, Cost()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=code) as process:
        while process.poll() is None:
            held = 0
            with suppress(psutil.Error):
                cost.own_memory = max(cost.own_memory, process.memory_info().rss)
                for each in [process, *process.children(recursive=True)]:
                    with suppress(psutil.Error):
                        held += each.memory_full_info().pss
            cost.memory, cost.disk = max(cost.memory, held), max(cost.disk, shutil.disk_usage(disk).used - used)
            time.sleep(_WATCH_EVERY_SECONDS)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    cost.seconds = time.perf_counter() - started
    return cost


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    options.add_argument("--cases", nargs="+", choices=_CASES, default=["cluster", "label", "label-many"])
    options.add_argument("--folder", type=Path, help="Keep the graphs and runs here.")
    options.add_argument("--code", type=Path, help="Run the gclr of this checkout, such as an older one.")
    arguments = options.parse_args()

    sizes = ("Memory, GB", "The driver's, GB", "Disk, GB")
    print_header("Case", "Classes", "Nodes", "Seconds", "Times the first", *sizes, "Asked", "Accuracy / NMI")
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases:
            (classes, (command, *chosen)), first = _CASES[case], None
            for nodes in arguments.nodes:
                graph = (arguments.folder or Path(scratch)).resolve() / f"{nodes}-{classes}"
                if not graph.exists():
                    with multiprocessing.Pool(1) as other_process:  # which gives its memory back
                        other_process.apply(write_graph, (graph, nodes, classes))
                shared = ["--encoder", "tfidf", "--answers", graph / "answers", "--budget", 1000]
                shared += ["--out", graph / case, *["--codebook", graph / "codebook.yaml"] * (command == "label")]
                words = [sys.executable, "-m", "gclr", command, *map(str, [graph, *shared, *chosen])]
                shutil.rmtree(graph / case, ignore_errors=True)
                cost = watch(words, arguments.code, graph)
                summary = json.loads((graph / case / "summary.json").read_text())
                scores, first = summary["metrics"].get("final", summary["metrics"]), first or cost.seconds
                figures = [f"{cost.seconds:.0f}", f"{cost.seconds / first:.1f}"]
                figures += [f"{each / 1e9:.2f}" for each in (cost.memory, cost.own_memory, cost.disk)]
                figures.append(f"{summary['llm']['asked']:,}")
                print_row(
                    case, classes, f"{nodes:,}", *figures, f"{100 * scores['accuracy']:.1f} / {100 * scores['nmi']:.1f}"
                )


if __name__ == "__main__":
    main()
