"""A graph in which every node has a label, and runs on it that never see those labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from benchmarks.harness import answers, workbench
from gclr.asking.classes import classes_named
from gclr.codebook import spoken
from gclr.commands import cluster, label
from gclr.evidence.table import GIVEN, Evidence
from gclr.pipeline.base_run import Finished
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.starts import Starts
from gclr.pipeline.workbench import Workbench
from gclr.settings import ClusterSettings, LabelSettings, RunSettings

_RECORDED = "-answers.csv"


class LabelledSet:
    """All arrays are in the order of the input's rows, so that a seed draws the same answers in any release.

    `best_answers` are those of `strong-answers.csv` if there is one, and else the true labels.
    """

    def __init__(self, bench: Workbench, folder: Path) -> None:
        self.bench, self._starts = bench, Starts(bench)
        self._rows = bench.graph.column("row", np.arange(len(bench.graph)))
        self.nodes = np.argsort(self._rows)
        self.names = np.array(bench.graph.label_names, object)
        self.truth = self.names[bench.graph.column("label", self.nodes)]
        self.weaker_answers = {
            file.name.removesuffix(_RECORDED): _recorded(file, bench.graph.ids(self.nodes))
            for file in sorted(folder.glob(f"*{_RECORDED}"))
        }
        self.best_answers = self.weaker_answers.pop("strong", self.truth)

    @cached_property
    def embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the documents and of the class names, from the encoder that gclr chooses."""
        viewing = self.bench.viewing
        spec = viewing.encoder_spec(RunSettings())
        assert spec is not None
        documents, names = self.bench.graph.texts(self.nodes), list(map(spoken, self.names))
        return normalize(viewing.vectors(spec, documents)), normalize(viewing.vectors(spec.for_classes(), names))

    def label(
        self, seed: int, said: np.ndarray | None = None, given: np.ndarray | None = None, **chosen: Any
    ) -> pd.DataFrame:
        """The assignments, with the `agreement` in their `attrs`.

        `said` is an answer for each node, and the nodes in `given` show their true labels.
        """
        defaults = {"codebook": self.names.tolist(), "hide_labels": True} | self._source(seed, said)
        run = LabelRun(self.bench, LabelSettings(**defaults | chosen))
        if given is not None:
            nodes = np.sort(self.nodes[given])
            run.given = Evidence.of(nodes, classes_named(self.truth[self._rows[nodes]].tolist(), run.codebook), GIVEN)
        return self._assignments(label.compute(run))

    def cluster(self, seed: int, said: np.ndarray | None = None, **chosen: Any) -> pd.DataFrame:
        settings = ClusterSettings(k=len(self.names), **self._source(seed, said) | chosen)
        return self._assignments(cluster.compute(ClusterRun(self.bench, settings, self._starts)))

    def _source(self, seed: int, said: np.ndarray | None) -> dict[str, Any]:
        table = None if said is None else answers(self.bench.graph, said[self._rows])
        return {"seed": seed, "model": "none", "answers": table}

    def _assignments(self, finished: Finished) -> pd.DataFrame:
        table = finished.layout.assignments(self.bench.graph, finished.labels.predictions, self.nodes).to_pandas()
        table.attrs["agreement"] = finished.summary.agreement
        finished.labels.stages.drop(finished.labels.predictions)
        return table


@contextmanager
def open_set(folder: Path, name: str) -> Iterator[LabelledSet]:
    with workbench(folder / name if (folder / name).is_dir() else name) as bench:
        yield LabelledSet(bench, folder / name)


def _recorded(file: Path, ids: list[str]) -> np.ndarray:
    return pd.read_csv(file, dtype=str).set_index("id").label.reindex(ids).to_numpy(object, na_value=None)
