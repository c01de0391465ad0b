"""What the benchmarks share: options, runs of the real pipeline over seeds, and Markdown tables."""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.generated import SmallGraph
from gclr.io.graph import Graph
from gclr.methods.gclr.finetune import fine_tune
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.cluster_summary import cluster_scores
from gclr.pipeline.starts import Starts
from gclr.pipeline.workbench import Workbench, open_workbench
from gclr.settings import ClusterSettings, RunSettings


def parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--seeds", type=int, default=seeds)
    return options


def workbench(source: Any, edges: Any = None, **chosen: Any) -> AbstractContextManager[Workbench]:
    """`source` is anything that the commands take, or a `SmallGraph`."""
    tables = source.tables() if isinstance(source, SmallGraph) else (source, edges)
    return open_workbench(*tables, RunSettings(**chosen))


def answers(graph: Graph, said: Sequence[Any] | np.ndarray) -> pd.DataFrame:
    """A table of them, from one for each node."""
    return pd.DataFrame({"id": graph.ids(np.arange(len(graph))), "label": said})


def measure(bench: Workbench, starts: Starts | None = None, **chosen: Any) -> dict[str, float]:
    """One run's scores in percent. Any members train in this process: the same numbers as from Tune, sooner."""
    run = ClusterRun(bench, ClusterSettings(**{"budget": "10%"} | chosen), starts)
    refinement = run.refinement
    while refinement.rounds.left:
        run.ask_a_round()
        refinement.learn([fine_tune(*refinement.course(), member) for member in refinement.members])
    metrics = cluster_scores(run.decide().counts, run.table is not None)
    groups: dict[str, Mapping[str, float | None]] = {
        "start_": metrics["start"],
        "": metrics["final"],
        "answers_": metrics["answers"] or {},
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
