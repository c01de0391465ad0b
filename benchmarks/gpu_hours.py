"""What `label` costs on your GPUs: it streams a graph through a full pool of vLLM engines, sharded as you choose."""

import argparse

from benchmarks.harness import print_header, print_row
from benchmarks.pace import paced_label
from gclr import GclrError

_BATCHES_PER_REPLICA, _NODES_PER_BATCH = 40, 64


def main() -> None:
    options = argparse.ArgumentParser(prog="python -m benchmarks.gpu_hours", description=__doc__)
    options.add_argument("graph", nargs="?", default="cora")
    options.add_argument("--codebook", default="examples/cora_prior.yaml")
    options.add_argument("--model", help="Unset: the default for GPUs.")
    options.add_argument("--tensor-parallel", type=int, default=1)
    options.add_argument("--pipeline-parallel", type=int, default=1)
    options.add_argument("--replicas", type=int, default=1)
    options.add_argument("--budget", type=int, help="Nodes to ask about. Unset: 2,560 for each replica.")
    chosen = vars(options.parse_args())
    replicas = chosen.pop("replicas")
    chosen["budget"] = chosen["budget"] or replicas * _BATCHES_PER_REPLICA * _NODES_PER_BATCH
    try:
        rate, summary = paced_label(**chosen, device="gpu", min_replicas=replicas, max_replicas=replicas)
    except GclrError as error:
        raise SystemExit(f"error: {error}") from None

    llm, gpus = summary["llm"], replicas * chosen["tensor_parallel"] * chosen["pipeline_parallel"]
    hours = gpus * 1e6 / rate / 3600
    print_header("Figure", llm["model"]["name"])
    print_row("GPUs", gpus)
    print_row("Nodes asked", f"{llm['asked']:,}")
    print_row("Nodes a second, steady state", f"{rate:.1f}")
    print_row("Tokens read a node", f"{llm['prompt_tokens'] / llm['asked']:.0f}")
    print_row("Prefix-cache hit rate", f"{llm['prefix_cached_tokens'] / llm['prompt_tokens']:.0%}")
    print_row("Seconds to load the first engine", f"{summary['timings']['load the model']:.0f}")
    print_row("GPU-hours per million nodes asked", f"{hours:.3g}")
    print_row("GPU-hours per million nodes labelled, asking 10%", f"{hours / 10:.3g}")


if __name__ == "__main__":
    main()
