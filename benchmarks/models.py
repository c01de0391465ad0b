"""Real models on labelled graphs: how right their answers are, the trust that they get, and what they change."""

from pathlib import Path

from benchmarks.harness import class_count, mean, measure, pair, parser, print_header, print_row, workbench
from gclr.graph.readers import load_graph
from gclr.workflows.engines import cache_folder


def main() -> None:
    options = parser(__doc__, seeds=3)
    options.add_argument("graphs", nargs="+", help="Folders or built-in names.")
    options.add_argument("--model", help="Unset: the default for this machine.")
    arguments = options.parse_args()

    print_header("Graph", "Answers right", "Start right on those nodes", "Trust, by seed", "Start", "Final")
    for source in arguments.graphs:
        graph = load_graph(source, cache=cache_folder(None))
        with workbench(graph) as bench:
            runs = [
                measure(bench, k=class_count(graph), model=arguments.model, seed=seed)
                for seed in range(arguments.seeds)
            ]
        scores, trusts = mean(runs), ", ".join(f"{run['trust']:.2f}" for run in runs)
        right = (f"{scores[name]:.0f}%" for name in ("answers_accuracy", "answers_start_accuracy"))
        print_row(Path(source).name, *right, trusts, pair(scores, "start_"), pair(scores))


if __name__ == "__main__":
    main()
