"""The GCLR paper's Tables 4 and 8 on Cora (accuracy / NMI), beside the published figures."""

from pathlib import Path
from typing import Any

from benchmarks.harness import mean, measure, pair, parser, print_header, print_row, workbench
from benchmarks.loading import load_graph
from gclr.pipeline.starts import Starts
from gclr.settings import ClusterSettings

# The start, one model with α = β = 0.5, and the ensemble.
TABLE_4 = {
    "diffpool": ("60.0 / 43.4", "51.4 / 22.2", "61.9 / 45.7"),
    "dinknet": ("68.3 / 52.0", "65.2 / 23.4", "69.4 / 52.7"),
    "dmon": ("57.6 / 41.6", "56.7 / 30.1", "60.6 / 43.3"),
    "mincut": ("64.2 / 48.9", "61.6 / 41.6", "64.6 / 49.0"),
}
# Pseudo-labels alone, and with GPT-3.5's answers on the 200 hardest nodes.
TABLE_8 = {
    "diffpool": ("60.2 / 45.8", "59.3 / 39.6"),
    "dinknet": ("60.9 / 47.9", "64.7 / 50.4"),
    "dmon": ("62.1 / 42.3", "61.4 / 42.6"),
    "mincut": ("68.7 / 52.3", "71.5 / 53.8"),
}
UNFILTERED = {"preset": "paper", "llm_percentile": 0, "gnn_percentile": 0}


def main() -> None:
    options = parser(__doc__, seeds=5)
    options.add_argument("graph", help="cora, or a folder that holds it.")
    options.add_argument("--recorded", type=Path, required=True, help="A table of a model's recorded answers.")
    arguments = options.parse_args()
    graph = load_graph(arguments.graph)
    common = {"k": len(graph.label_names), "answers": arguments.recorded, "link_weight": 1.0}
    seeds = range(arguments.seeds)

    with workbench(arguments.graph) as bench:
        (starts := Starts(bench)).train(
            [ClusterSettings(method=method, seed=seed, **common) for method in TABLE_4 for seed in seeds]
        )

        def ours(method: str, **chosen: Any) -> dict[str, float]:
            return mean([measure(bench, starts, method=method, seed=seed, **common, **chosen) for seed in seeds])

        print_header("Table 4", "Start", "paper", "α = β = 0.5", "paper", "Ensemble", "paper", "Our default feedback")
        for method, (start, single, ensemble) in TABLE_4.items():
            one, many = ours(method, **UNFILTERED, alpha=0.5), ours(method, **UNFILTERED)
            print_row(method, pair(one, "start_"), start, pair(one), single, pair(many), ensemble, pair(ours(method)))
        print_header("Table 8", "Pseudo-labels only", "paper", "With 200 answers", "paper")
        for method, (alone, helped) in TABLE_8.items():
            without, with_answers = (
                ours(method, **UNFILTERED, budget=200, alpha=alpha, beta=0.5) for alpha in (0, 0.5)
            )
            print_row(method, pair(without), alone, pair(with_answers), helped)


if __name__ == "__main__":
    main()
