"""Accuracy / NMI of `cluster` under strain: with links that mislead, and answers that are wrong in chosen ways."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import generated
from benchmarks.harness import answers, mean, measure, pair, parser, print_header, print_row, workbench
from benchmarks.loading import load_graph
from benchmarks.simulated import SIMULATORS
from gclr.pipeline.starts import Starts
from gclr.pipeline.workbench import Workbench
from gclr.settings import ClusterSettings

GENERATED = {
    "fuzzy classes, weak links": {"fuzziness": 0.4, "homophily": 0.35},
    "fuzzy classes, random links": {"fuzziness": 0.5, "homophily": 0.0},
    "fuzzy classes, good links": {"fuzziness": 0.55},
    "8-word texts, good links": {"words": 8, "fuzziness": 0.3, "homophily": 0.75},
}


def graphs(sources: list[str], with_generated: bool) -> Iterator[tuple[str, generated.SmallGraph, str | None]]:
    """Each graph's name, the graph, and its encoder. The first is also run with its links spoilt."""
    for position, source in enumerate(sources):
        name, graph = Path(source).name, load_graph(source)
        yield name, graph, None
        if position == 0 and with_generated:
            yield f"{name}, no links", generated.without_links(graph), None
            yield f"{name}, shuffled links", generated.with_shuffled_links(graph), None
            yield f"{name}, hubs", generated.with_hubs(graph), None
    for name, shape in GENERATED.items() if with_generated else ():
        yield f"generated: {name}", generated.planted_graph(**shape, seed=1), "tfidf"  # type: ignore[arg-type]


def simulated_table(bench: Workbench, encoder: str | None, kind: str, seed: int) -> pd.DataFrame:
    nodes = np.arange(len(bench.graph))
    classes = bench.graph.column("label", nodes)
    features = bench.viewing.views(ClusterSettings(encoder=encoder)).take(nodes).features
    return answers(bench.graph, SIMULATORS[kind](classes, features, np.random.default_rng([seed, 1])).astype(str))


def main() -> None:
    options = parser(__doc__, seeds=3)
    options.add_argument("graphs", nargs="+", help="Folders or built-in names; every node must have a label.")
    options.add_argument("--no-generated", action="store_true", help="Only the graphs as given.")
    arguments = options.parse_args()
    seeds = range(arguments.seeds)

    print_header(
        "Graph", "Link weight", "Start", *(f"Simulated: {kind}" for kind in SIMULATORS), "Start at the chosen K"
    )
    for name, graph, encoder in graphs(arguments.graphs, not arguments.no_generated):
        with workbench(graph) as bench:
            common: dict[str, Any] = {"k": len(bench.graph.label_names), "model": "none", "encoder": encoder}
            starts = Starts(bench)
            cells = [
                mean(
                    [
                        measure(bench, starts, answers=simulated_table(bench, encoder, kind, seed), seed=seed, **common)
                        for seed in seeds
                    ]
                )
                for kind in SIMULATORS
            ]
            k = starts.cluster_counts(ClusterSettings(encoder=encoder)).single
            unaided = mean([measure(bench, starts, seed=seed, **(common | {"k": k})) for seed in seeds])
            start = (f"{cells[0]['link_weight']:.2f}", pair(cells[0], "start_"))
            print_row(name, *start, *map(pair, cells), f"{pair(unaided)} (K {k}, true {common['k']})")


if __name__ == "__main__":
    main()
