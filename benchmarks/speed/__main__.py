"""Time gclr and its peers in turn, on the same data, model and cores, and print medians and ratios."""

import argparse
import importlib.util
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import joblib
import torch

from benchmarks.harness import print_header, print_row
from benchmarks.speed import commands, graphs, models
from benchmarks.speed.results import TITLES, Comparison, Finding
from benchmarks.speed.setting import Setting
from benchmarks.speed.sides import CHECKOUT

_CASES: dict[str, Callable[[Setting], Iterator[Finding]]] = {
    "feedback": models.feedback,
    "stream": models.stream,
    "rounds": models.rounds,
    "choose": models.choose,
    "start": graphs.start,
    "epoch": graphs.epoch,
    "sweep": commands.sweep,
    "warm": commands.warm,
    "peers": commands.beside_peers,
    "demo": commands.demo,
}
_NEED_PEERS, _NEED_VLLM = {"start", "epoch", "peers"}, {"feedback", "stream", "rounds"}


def main() -> None:
    options = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    options.add_argument("--cases", nargs="+", choices=_CASES, default=list(_CASES))
    options.add_argument("--cora", default="cora", help="A folder, in place of the built-in graph.")
    options.add_argument("--arxiv-titles", help="A folder. Without it, the rows on that graph are measured on Cora.")
    options.add_argument("--model", help="Unset: the default for this hardware.")
    options.add_argument("--repeats", type=int, default=3)
    chosen = options.parse_args()

    peers = CHECKOUT / ".venv-peers/bin/python"
    vllm = Path(sys.executable) if importlib.util.find_spec("vllm") else CHECKOUT / ".venv-vllm/bin/python"
    for python, cases in ((peers, _NEED_PEERS), (vllm, _NEED_VLLM)):
        if cases & set(chosen.cases) and not python.exists():
            options.error(f"{python} is missing. Run `make {python.parents[1].name}/installed` first.")

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{joblib.cpu_count()} {platform.machine()} cores, {gpu}; medians of {chosen.repeats}.")
    print_header(*TITLES)
    sentences = []
    with tempfile.TemporaryDirectory(prefix="gclr-speed-") as scratch:
        setting = Setting(chosen.cora, chosen.arxiv_titles, chosen.model, chosen.repeats, peers, vllm, Path(scratch))
        try:
            for finding in (finding for case in chosen.cases for finding in _CASES[case](setting)):
                if isinstance(finding, Comparison):
                    print_row(*finding.cells())
                else:
                    sentences.append(f"- {finding}")
        finally:
            print("", *sentences, sep="\n")


if __name__ == "__main__":
    main()
