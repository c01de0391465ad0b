"""Does trust carry over? Fit its most sensitive thresholds on all graphs but one, and score them on that one."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.harness import class_count, parser, print_header, print_row, workbench
from benchmarks.quality import simulated_table
from benchmarks.simulated import SIMULATORS
from gclr.clustering.metrics import label_scores
from gclr.feedback.ensemble import plan_members
from gclr.feedback.finetune import fine_tune
from gclr.feedback.trust import Trust, weight_of
from gclr.graph.readers import load_graph
from gclr.settings import ClusterSettings
from gclr.workflows.cluster_run import ClusterRun
from gclr.workflows.engines import cache_folder

WEIGHTS = (0.0, 0.15, 0.4, 0.7, 1.0)
RANGES = [(low / 100, (low + width) / 100) for low, width in itertools.product(range(40, 90, 5), (10, 20, 30))]


@dataclass(frozen=True)
class Case:
    trust: Trust
    nmi: list[float]  # at each of WEIGHTS, with one member

    def gain(self, weight: float) -> float:
        return float(np.interp(weight, WEIGHTS, self.nmi) - self.nmi[0])


def cases(source: str, seeds: int) -> list[Case]:
    graph, found = load_graph(source, cache=cache_folder(None)), []
    with workbench(graph) as bench:
        for kind, seed in itertools.product(SIMULATORS, range(seeds)):
            run = ClusterRun(bench, ClusterSettings(k=class_count(graph), model="none", seed=seed, members=1))
            run.table = simulated_table(bench, None, kind, seed)
            run.ask()
            refinement, trust, nmi = run.refinement, run.refinement.trust, []
            for weight in WEIGHTS:
                refinement.trust = replace(trust, weight=weight)
                members = plan_members(run.settings, weight)
                refinement.learn([fine_tune(*refinement.course(), member) for member in members])
                nmi.append(100 * label_scores(np.array(graph.given_labels), refinement.clusters)["nmi"])
            found.append(Case(trust, nmi))
    return found


def main() -> None:
    options = parser(__doc__, seeds=2)
    options.add_argument("graphs", nargs="+", help="Two or more folders or built-in names, fully labelled.")
    arguments = options.parse_args()
    by_graph = {Path(source).name: cases(source, arguments.seeds) for source in arguments.graphs}

    print_header(
        "Left out", "Range fitted on the others", "Mean gain", "Worst case", "Shipped: mean gain", "Worst case"
    )
    for name, own in by_graph.items():
        others = [case for other, found in by_graph.items() if other != name for case in found]
        best = max(RANGES, key=lambda span: sum(case.gain(weight_of(case.trust, span)) for case in others))
        fitted = [case.gain(weight_of(case.trust, best)) for case in own]
        shipped = [case.gain(weight_of(case.trust)) for case in own]
        cells = [f"{value:+.1f}" for gains in (fitted, shipped) for value in (np.mean(gains), min(gains))]
        print_row(name, f"{best[0]:.2f} to {best[1]:.2f}", *cells)


if __name__ == "__main__":
    main()
