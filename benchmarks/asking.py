"""How many nodes a second `label` asks about when the engines take no time: the tests' stand-in for vLLM."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.pace import paced_label
from benchmarks.scale import write_graph
from gclr.runtime.ray_cluster import RayCluster

_STAND_IN = Path(__file__).parents[1] / "tests/on_a_cluster/stand_in"
_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--nodes", type=int, default=60_000)
    options.add_argument("--context", default="excerpts")
    arguments = options.parse_args()
    os.environ |= {"PYTHONPATH": str(_STAND_IN), "STAND_IN_LOG": os.devnull, "STAND_IN_NULL": "1"}
    os.environ["RAY_OVERRIDE_RESOURCES"] = '{"GPU": 2}'  # in name only: an engine on a GPU gets larger calls
    sys.path.append(str(_STAND_IN))

    with tempfile.TemporaryDirectory() as scratch, RayCluster() as ray_cluster:
        ray_cluster.connect()
        write_graph(graph := Path(scratch), arguments.nodes, 10)
        chosen = {"codebook": graph / "codebook.yaml", "budget": "100%", "context": arguments.context}
        rate, summary = paced_label(graph, **chosen, model=_TOKENIZER, min_replicas=2, max_replicas=2)
    print(f"{summary['llm']['asked']:,} nodes were asked about, at {rate:,.0f} a second.")


if __name__ == "__main__":
    main()
