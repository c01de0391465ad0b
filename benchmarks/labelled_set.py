"""A graph in which every node has a label, and runs on it that never see those labels."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from gclr.pipeline import cluster_output, label_output

from benchmarks.harness import workbench
from gclr.asking.answer_table import AnswerTable
from gclr.commands.cluster import refine
from gclr.io.readers.graphs import load_graph
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.engines import cache_folder
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.workbench import Workbench
from gclr.settings import ClusterSettings, LabelSettings

_RECORDED = "-answers.csv"


class LabelledSet:
    """`best_answers` are those of `strong-answers.csv` if there is one, and else the true labels."""

    def __init__(self, bench: Workbench, folder: Path) -> None:
        self.bench, self.truth = bench, np.array(bench.graph.given_labels, object)
        self.names = np.unique(self.truth)
        self.weaker_answers = {
            file.name.removesuffix(_RECORDED): _recorded(file, bench.graph.ids)
            for file in sorted(folder.glob(f"*{_RECORDED}"))
        }
        self.best_answers = self.weaker_answers.pop("strong", self.truth)

    def label(
        self, seed: int, said: np.ndarray | None = None, given: np.ndarray | None = None, **chosen: Any
    ) -> pd.DataFrame:
        """The assignments. `said` is an answer for each node, and the nodes in `given` show their true labels."""
        shown = None if given is None else [label if at in given else None for at, label in enumerate(self.truth)]
        self.bench.graph = replace(self.bench.graph, given_labels=shown)
        defaults = {"codebook": self.names.tolist(), "model": "none", "seed": seed}
        run = LabelRun(self.bench, LabelSettings(**defaults | chosen))
        run.table = None if said is None else _table(said)
        with tempfile.TemporaryDirectory() as work:
            asking = run.ask(Path(work, "answers"))
        return label_output.collect(run, asking, run.decide(asking)).assignments.to_pandas()

    def cluster(self, seed: int, said: np.ndarray | None = None, **chosen: Any) -> pd.DataFrame:
        run = ClusterRun(self.bench, ClusterSettings(k=len(self.names), model="none", seed=seed, **chosen))
        run.table = None if said is None else _table(said)
        refine(run)
        return cluster_output.collect(run).assignments.to_pandas()


@contextmanager
def open_set(folder: Path, name: str) -> Iterator[LabelledSet]:
    source = folder / name if (folder / name).is_dir() else name
    with workbench(load_graph(source, cache=cache_folder(None))) as bench:
        yield LabelledSet(bench, folder / name)


def _recorded(file: Path, ids: list[str]) -> np.ndarray:
    return pd.read_csv(file, dtype=str).set_index("id").label.reindex(ids).to_numpy(object, na_value=None)


def _table(said: np.ndarray) -> AnswerTable:
    return AnswerTable({node: label for node, label in enumerate(said) if label is not None})
