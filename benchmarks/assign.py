"""Fit `cluster` on four fifths of a labelled graph, and `assign` the other fifth."""

import tempfile

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import gclr
from benchmarks.harness import parser, print_header, print_row
from benchmarks.loading import load_graph


def main() -> None:
    options = parser(__doc__, seeds=5)
    options.add_argument("graphs", nargs="+", help="Folders or built-in names; every node must have a label.")
    arguments = options.parse_args()
    print_header("Graph", "Fitted nodes", "New nodes, with their links", "New nodes, text alone")
    for source in arguments.graphs:
        graph = load_graph(source)
        nodes, edges = graph.tables()
        scores = []
        for seed in range(arguments.seeds):
            new = nodes.sample(frac=0.2, random_state=seed)
            old = nodes.drop(new.index)
            with tempfile.TemporaryDirectory() as run:
                fitted = gclr.cluster(
                    old, edges, k=len(graph.label_names), model="none", seed=seed, out=run
                ).assignments
                found = [(old, fitted), *((new, gclr.assign(run, new, links)) for links in (edges, None))]
            # Clusters are matched to classes on the fitted nodes alone.
            counts = pd.crosstab(fitted.cluster.to_numpy(), old.label.to_numpy())
            clusters, classes = linear_sum_assignment(counts, maximize=True)
            meaning = dict(zip(counts.index[clusters], counts.columns[classes], strict=True))
            scores.append(
                [np.mean(table.cluster.map(meaning).to_numpy() == truth.label.to_numpy()) for truth, table in found]
            )
        print_row(source.rpartition("/")[2], *(f"{100 * score:.1f}" for score in np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
