"""How many nodes a second `label` asks about, by the number of simulated engines: the tests' stand-in for vLLM."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import print_header, print_row
from benchmarks.pace import paced_label
from benchmarks.scale import write_graph
from gclr.runtime.ray_cluster import RayCluster

_STAND_IN = Path(__file__).parents[1] / "tests/on_a_cluster/stand_in"
_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def rate_of(replicas: int, nodes: int, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"PYTHONPATH": str(_STAND_IN), "STAND_IN_LOG": f"{scratch}/engines"}
        os.environ |= {"STAND_IN_ENGINES": str(replicas), "STAND_IN_SECONDS": str(seconds)}
        os.environ["RAY_OVERRIDE_RESOURCES"] = f'{{"GPU": {replicas}}}'  # in name only
        write_graph(graph := Path(scratch, "graph"), nodes, 10)
        chosen = {"codebook": graph / "codebook.yaml", "budget": "100%", "context": "excerpts", "model": _TOKENIZER}
        with RayCluster() as ray_cluster:
            ray_cluster.connect()
            return paced_label(graph, **chosen, min_replicas=replicas, max_replicas=replicas)[0]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--replicas", type=int, nargs="+", default=[1, 8, 32])
    options.add_argument("--nodes", type=int, default=2000, help="For each replica.")
    options.add_argument("--seconds", type=float, default=0.03, help="That an engine takes over a prompt.")
    chosen = options.parse_args()
    sys.path.append(str(_STAND_IN))

    print_header("Replicas", "Nodes a second", "Share of what the engines could do")
    for replicas in chosen.replicas:
        rate = rate_of(replicas, replicas * chosen.nodes, chosen.seconds)
        print_row(replicas, f"{rate:,.0f}", f"{rate * chosen.seconds / replicas:.0%}")


if __name__ == "__main__":
    main()
