"""VGRL with a large model, through batch files: the predictor's held-out accuracy under three codebooks.

Each has a folder of its own, so that whoever answers one file sees nothing of the others. Repeat the command as
results come in.
"""

from pathlib import Path
from typing import Any

from benchmarks.harness import parser, print_header, print_row, workbench
from benchmarks.learn import few_labels, learned, predicted
from benchmarks.loading import load_graph
from gclr.errors import AnswersNeeded
from gclr.settings import LearnSettings, parse_assignments

_TEST_NODES = 200


def main() -> None:
    options = parser(__doc__, seeds=1)
    options.add_argument("graph", help="A folder or a built-in name; every node must have a label.")
    options.add_argument("folder", type=Path, help="For the batch files, and the codebook that is learned.")
    options.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="Settings; give `model`.")
    arguments = options.parse_args()
    graph, chosen = load_graph(arguments.graph), parse_assignments(arguments.set, LearnSettings)
    test = graph.with_text(_TEST_NODES)
    labelled = few_labels(graph, graph.column("row", test), seed=0)
    with workbench(labelled) as bench:
        terms = learned(bench, model="none").codebook
    variants: dict[str, dict[str, Any]] = {
        "names": {"steps": 0},
        "terms": {"steps": 0, "codebook": terms},
        "learned": {},
    }

    print_header("Codebook", "Accuracy")
    for name, own in variants.items():
        try:
            with workbench(labelled) as bench:
                run = learned(bench, batch=arguments.folder / name, **chosen | own)
                (arguments.folder / f"{name}.yaml").write_text(run.codebook.to_yaml(), "utf-8")
                print_row(name, f"{100 * (predicted(run, test) == graph.column('label', test)).mean():.1f}")
        except AnswersNeeded as waiting:
            print_row(name, waiting)


if __name__ == "__main__":
    main()
