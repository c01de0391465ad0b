"""What the benchmarks share: options, runs of the real pipeline over seeds, and Markdown tables."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gclr.asking.answer_table import AnswerTable
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.methods.gclr.finetune import fine_tune
from gclr.methods.gclr.metrics import all_scores
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.engines import cache_folder
from gclr.pipeline.workbench import Workbench
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import ClusterSettings


def parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--seeds", type=int, default=seeds)
    return options


@contextmanager
def workbench(graph: Graph) -> Iterator[Workbench]:
    with RayCluster() as ray_cluster, Workbench(graph, ray_cluster, cache_folder(None), Progress()) as bench:
        yield bench


def class_count(graph: Graph) -> int:
    return len(set(graph.given_labels or ()) - {None})


def measure(bench: Workbench, table: AnswerTable | None = None, **chosen: Any) -> dict[str, float]:
    """One run's scores in percent. Any members train in this process: the same numbers as from Tune, sooner."""
    run = ClusterRun(bench, ClusterSettings(**{"budget": "10%"} | chosen))
    run.table = table or run.table
    refinement, graph = run.refinement, bench.graph
    while run.rounds_left:
        run.ask()
        refinement.learn([fine_tune(*refinement.course(), member) for member in refinement.members])
    groups: dict[str, Mapping[str, float | None]] = {
        "start_": all_scores(refinement.start_clusters, graph.adjacency, graph.given_labels),
        "": all_scores(refinement.clusters, graph.adjacency, graph.given_labels),
        "answers_": refinement.answer_scores(graph.given_labels) or {},
    }
    scores = {
        prefix + name: 100 * value
        for prefix, group in groups.items()
        for name, value in group.items()
        if value is not None
    }
    return scores | {"trust": refinement.trust.weight, "link_weight": refinement.views.link_weight}


def mean(runs: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}


def pair(scores: dict[str, float], prefix: str = "") -> str:
    return f"{scores[prefix + 'accuracy']:.1f} / {scores[prefix + 'nmi']:.1f}"


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
