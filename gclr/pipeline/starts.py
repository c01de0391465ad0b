"""The starts of `cluster` on one workbench, and the numbers of clusters that they are given. Each is found once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gclr.asking.classes import numbered
from gclr.methods.gclr.cluster_count import ClusterCounts, count_for_table
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.methods.gclr.start import Start
from gclr.pipeline.viewing import views_key
from gclr.pipeline.workbench import Workbench
from gclr.runtime.trials import Outcome, results_of
from gclr.settings import ClusterSettings
from gclr.stages.empty import are_empty
from gclr.stages.pick import Pool
from gclr.stages.views import SAMPLE_NODES
from gclr.views.views import GraphViews

_FEWEST_EMPTY = 5
_LEAST_EMPTY_SHARE = 0.25  # of an average cluster
MOST_EMPTY_SHARE = 0.9  # of all nodes: beyond, short answers are the content


class Starts:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._counts: dict[tuple[Any, ...], ClusterCounts] = {}
        self._table_counts: dict[tuple[Any, ...], int] = {}
        self._starts: dict[tuple[Any, ...], Outcome[Start]] = {}

    def cluster_counts(self, settings: ClusterSettings) -> ClusterCounts:
        if (key := views_key(self._bench.graph, settings)) not in self._counts:
            sample = self._sample(settings)
            with self._bench.progress.stage("choose the number of clusters"):
                self._counts[key] = ClusterCounts.of(sample)
        return self._counts[key]

    def has_empty_group(self, settings: ClusterSettings) -> bool:
        """For blank texts and non-answers. It is one of the `k`, so a few of them do not get it."""
        if settings.answers is not None or settings.fine_tunes or (settings.k or np.inf) <= settings.levels + 1:
            return False
        sample = self._sample(settings)
        count = are_empty(self._bench.graph, sample.first(sample.core), sample.take(slice(sample.core))).sum()
        least = max(_FEWEST_EMPTY, _LEAST_EMPTY_SHARE * sample.core / (settings.k or np.inf))
        return bool(least <= count < MOST_EMPTY_SHARE * sample.core)

    def k(self, settings: ClusterSettings) -> int:
        """Without that group."""
        if settings.k:
            return settings.k - self.has_empty_group(settings)
        if settings.answers is None:
            counts = self.cluster_counts(settings)
            return counts.single if settings.levels == 1 else min(counts.fine, len(self._bench.graph))
        bench = self._bench
        if (key := (*views_key(bench.graph, settings), settings.answers)) not in self._table_counts:
            table, views = bench.answer_table(settings.answers), bench.viewing.views(settings)
            answered = views.take(Pool(bench.stages, bench.graph, table.labels).first(SAMPLE_NODES))
            label_count = len(numbered([table.names[at] for at in np.flatnonzero(table.sizes)])[1])
            self._table_counts[key] = count_for_table(
                views.sample, answered, label_count, self.cluster_counts(settings).broad
            )
        return self._table_counts[key]

    def of(self, settings: ClusterSettings) -> Start:
        self.train([settings])
        return results_of([self._starts[self._key(settings)]], "Training the start")[0]

    def train(self, all_settings: Sequence[ClusterSettings]) -> None:
        """GNNs train side by side, as trials. The default start is too quick to be worth one."""
        missing = {key: each for each in all_settings if (key := self._key(each)) not in self._starts}
        for key, settings in missing.items():
            if not settings.reads_whole_graph:
                sample, k = self._sample(settings), self.k(settings)
                with self._bench.progress.stage("find the starting clusters"):
                    self._starts[key] = Outcome(DiffusionStart.fit(sample, k, settings.seed))
        if gnns := {key: each for key, each in missing.items() if each.reads_whole_graph}:
            self._train_networks(gnns)

    def _train_networks(self, chosen: dict[tuple[Any, ...], ClusterSettings]) -> None:
        from gclr.methods.gclr.gnn_start import GnnStart

        starts = [
            GnnStart(self._bench.network(each.method), self.k(each), each.batch_nodes) for each in chosen.values()
        ]
        jobs = [
            (start, self._sample(each), each.epochs, each.seed)
            for start, each in zip(starts, chosen.values(), strict=True)
        ]
        with self._bench.progress.stage("train the GNN"):
            outcomes = self._bench.trainer.weights(GnnStart.train, jobs, list(chosen.values()))
        for key, start, outcome in zip(chosen, starts, outcomes, strict=True):
            self._starts[key] = Outcome(replace(start, weights=outcome.result or {}), outcome.error)

    def _sample(self, settings: ClusterSettings) -> GraphViews:
        return self._bench.viewing.views(settings).sample

    def _key(self, settings: ClusterSettings) -> tuple[Any, ...]:
        own = (settings.method, self.k(settings), settings.epochs, settings.seed, settings.batch_nodes)
        return (*views_key(self._bench.graph, settings), *own)
