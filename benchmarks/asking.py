"""How many nodes a second `label` asks about when the engines take no time: the tests' stand-in for vLLM."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.harness import print_header, print_row
from benchmarks.pace import paced_label
from benchmarks.scale import write_graph

_STAND_IN = Path(__file__).parents[1] / "tests/on_a_cluster/stand_in"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--nodes", type=int, default=100_000)
    options.add_argument("--context", nargs="+", default=["node", "excerpts"])
    arguments = options.parse_args()
    os.environ |= {"PYTHONPATH": str(_STAND_IN), "STAND_IN_LOG": os.devnull, "STAND_IN_NULL": "1"}

    print_header("Context", "Nodes asked", "Nodes a second")
    with tempfile.TemporaryDirectory() as scratch:
        write_graph(graph := Path(scratch), arguments.nodes, 10)
        for context in arguments.context:
            chosen = {"codebook": graph / "codebook.yaml", "budget": "100%", "context": context, "max_replicas": 2}
            rate, summary = paced_label(graph, **chosen)
            print_row(context, f"{summary['llm']['asked']:,}", f"{rate:,.0f}")


if __name__ == "__main__":
    main()
