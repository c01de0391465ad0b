"""Accuracy of `label` from class names alone, with simulated, recorded or a real model's answers."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import parser, print_header, print_row, workbench
from benchmarks.simulated import SIMULATORS
from gclr.asking.answer_table import AnswerTable
from gclr.codebook import Codebook, Concept
from gclr.graph.readers import load_graph
from gclr.settings import LabelSettings
from gclr.workflows.engines import cache_folder
from gclr.workflows.label_output import collect
from gclr.workflows.label_run import LabelRun
from gclr.workflows.workbench import Workbench

_SIMULATED = ("always right", "70% right", "weak", "random")


def measure(bench: Workbench, seeds: range, simulated: str | None = None, **chosen: Any) -> str:
    """The mean accuracy and its range, in percent."""
    names, classes = np.unique(np.array(bench.graph.given_labels), return_inverse=True)
    scores = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as work:
            file = Path(work, "codebook.yaml")
            file.write_text(Codebook(classes=tuple(Concept(name=name) for name in names.tolist())).to_yaml())
            run = LabelRun(bench, LabelSettings(codebook=str(file), hide_labels=True, seed=seed, **chosen))
            if simulated:
                said = SIMULATORS[simulated](classes, run.views.features, np.random.default_rng([seed, 1]))
                run.table = AnswerTable(dict(enumerate(names[said].tolist())))
            asking = run.ask(Path(work, "answers"))
            scores.append(collect(run, asking, run.decide(asking), None).summary["metrics"])
    accuracies = [100 * each["accuracy"] for each in scores]
    if simulated or chosen.get("budget") == 0:
        return f"{np.mean(accuracies):.1f}"
    right = np.mean([each["answer_accuracy"] for each in scores])
    return f"{np.mean(accuracies):.1f} ({min(accuracies):.1f} to {max(accuracies):.1f}; answers {right:.0%} right)"


def main() -> None:
    options = parser(__doc__, seeds=5)
    options.add_argument("graphs", nargs="+", help="Folders or built-in names; every node must have a label.")
    options.add_argument("--recorded", help="A table of a model's recorded answers on the first graph.")
    options.add_argument("--real", action="store_true", help="Ask the default model, in place of simulated answers.")
    arguments = options.parse_args()
    seeds, recorded = range(arguments.seeds), None

    print_header(
        "Graph", "No answers", *(["The default model"] if arguments.real else [f"Simulated: {k}" for k in _SIMULATED])
    )
    for source in arguments.graphs:
        with workbench(load_graph(source, cache=cache_folder(None))) as bench:
            cells = (
                [measure(bench, seeds)]
                if arguments.real
                else [measure(bench, seeds, kind, model="none") for kind in _SIMULATED]
            )
            print_row(Path(source).name, measure(bench, seeds, budget=0), *cells)
            recorded = recorded or (arguments.recorded and measure(bench, seeds, answers=arguments.recorded))
    if recorded:
        print(f"\nRecorded answers: {recorded}.")


if __name__ == "__main__":
    main()
