"""Real models on labelled graphs: how right their answers are, how many are asked for, and what they change."""

from pathlib import Path
from typing import Any

import numpy as np

import gclr
from benchmarks.harness import parser, print_header, print_row
from benchmarks.loading import load_graph


def _of_cluster(source: str, names: list[str], **chosen: Any) -> list[float]:
    summary = gclr.cluster(source, k=len(names), **chosen).summary
    return [
        summary["llm"]["asked"],
        *(100 * summary["metrics"][each]["accuracy"] for each in ("answers", "start", "final")),
    ]


def _of_label(source: str, names: list[str], **chosen: Any) -> list[float]:
    summary = gclr.label(source, codebook=names, hide_labels=True, **chosen).summary
    scores = (summary["metrics"][each] for each in ("answer_accuracy", "start_accuracy", "accuracy"))
    return [summary["llm"]["asked"], *(100 * score for score in scores)]


def main() -> None:
    options = parser(__doc__, seeds=3)
    options.add_argument("graphs", nargs="+", help="Folders or built-in names; every node must have a label.")
    options.add_argument("--model", help="Unset: the default for this machine.")
    arguments = options.parse_args()

    print_header("Graph", "Command", "Nodes asked", "Answers right", "Before them", "After them")
    for source in arguments.graphs:
        names = sorted(filter(None, set(load_graph(source).given_labels or ())))
        for command, measure in (("cluster", _of_cluster), ("label", _of_label)):
            runs = [measure(source, names, model=arguments.model, seed=seed) for seed in range(arguments.seeds)]
            asked, *scores = np.mean(runs, axis=0)
            print_row(Path(source).name, f"`{command}`", f"{asked:.0f}", *(f"{score:.1f}" for score in scores))


if __name__ == "__main__":
    main()
