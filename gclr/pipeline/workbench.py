"""What runs on one graph share: its stages, Ray, engines, caches, and each stage's result, computed once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gclr.errors import naming_system_errors
from gclr.io.caches import content_key, open_store
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.io.readers.graph_tables import GraphTables, graph_tables
from gclr.io.readers.labels import load_codebook
from gclr.io.readers.reading import Reading
from gclr.pipeline.engines import Engines, cache_folder
from gclr.pipeline.trainer import OnTune, Trainer
from gclr.pipeline.viewing import Viewing
from gclr.pipeline.workspace import Workspace, open_workspace
from gclr.settings import ColumnSettings, InMemory, RunSettings, idle_settings
from gclr.settings.locations import Location, locate
from gclr.settings.method import METHOD
from gclr.stages.answer_table import AnswerTable, read_answer_table
from gclr.stages.arrivals import rows_of
from gclr.stages.clean import clean, find_boilerplate
from gclr.stages.pick import given_labels
from gclr.stages.read import Outsiders, likely_size, read_graph, source_key
from gclr.stages.runner import Stages
from gclr.views.boilerplate import Boilerplate
from gclr.views.hardware import cpu_only


class Workbench:
    def __init__(
        self,
        space: Workspace,
        tables: GraphTables,
        reading: Reading,
        cache: Location,
        outsiders: Outsiders | None = None,
    ) -> None:
        self.ray_cluster, self.lock, self.progress = space.ray_cluster, space.lock, space.stages.progress
        self.reading, self._space = reading, space
        choices = (tables.chosen.model_dump(include=set(ColumnSettings.model_fields)), reading.class_names)
        key = source_key(tables.pieces, METHOD.version, *choices, outsiders and outsiders.key)
        with self.progress.stage("read the graph"):
            self.graph, self.by_id = read_graph(space.stages.within(f"read-{key}"), tables, reading, outsiders)
        sized = replace(space.stages, node_count=max(len(self.graph), self.graph.edge_counts.kept // 10))
        self._reading_stages = sized.within(f"read-{key}")
        content = content_key(self.graph.digest, tables.chosen.clean)[:16]
        self.stages = sized.within(f"graph-{METHOD.version}-{content}-{self.graph.sharding.shard_nodes}")
        self.boilerplate: Boilerplate | None = None
        if outsiders is None:  # `assign` cleans its documents as their run did
            with self.progress.stage("clean the texts"):
                self.boilerplate = find_boilerplate(self.stages, self.graph) if tables.chosen.clean else None
                self.graph = clean(self.stages, self.graph, self.boilerplate)
        self.engines = Engines(self.ray_cluster, cache, self.progress, self.stages.is_large)
        self.viewing = Viewing(self.graph, self.stages, self.ray_cluster, self.engines, cache)
        self.trainer = Trainer(OnTune(self.ray_cluster, self.engines, self.progress), open_store(cache, "weights"))
        self._tables: dict[str | InMemory, AnswerTable] = {}

    def begin(self) -> None:
        """From here on, a job that fails keeps its finished shards."""
        self._space.begin(self._reading_stages, self.stages)

    def narrow(self, graph: Graph, nodes: np.ndarray, stages: Stages, renamed: Callable[[str], str]) -> None:
        """To the `graph` of these nodes alone, with its labels `renamed`. Any table of answers must have been read."""
        self.graph, self.stages = replace(graph, label_names=list(map(renamed, graph.label_names))), stages
        for at, (source, table) in enumerate(self._tables.items()):
            labels = rows_of(stages, f"answers-{at}", table.labels, nodes)
            self._tables[source] = replace(table, labels=labels, names=list(map(renamed, table.names)))

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        """While Tune's trials hold the CPUs, a stage on Ray Data would wait for ever. Any runs in this process."""
        self._space.executor.is_standing_by = True
        try:
            yield
        finally:
            self._space.executor.is_standing_by = False

    @staticmethod
    def network(method: str) -> Any:
        from gclr.clustering.gnn.registry import network_class  # which loads torch

        return network_class(method)

    @cached_property
    def given_labels(self) -> pa.Table:
        return given_labels(self.stages, self.graph)

    def answer_table(self, source: str | InMemory) -> AnswerTable:
        if source not in self._tables:
            with self.progress.stage("read the answers"):
                self._tables[source] = read_answer_table(
                    self._reading_stages, source, self.graph, self.by_id, self.reading
                )
        return self._tables[source]


@contextmanager
def open_workbench(
    graph: Any,
    edges: Any,
    settings: RunSettings,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
    out: str | Path | Location | None = None,
    outsiders: Outsiders | None = None,
    is_shared: bool = False,
) -> Iterator[Workbench]:
    """From the arguments that all commands take. `is_shared` is for workers that read even a small graph."""
    progress, folder = progress or Progress(), cache_folder(cache)
    for message in idle_settings(settings):
        progress.warn(message)
    reading = Reading(settings.encoding, progress.warn, used={str(getattr(settings, "answers", ""))})
    with naming_system_errors():
        if codebook := getattr(settings, "codebook", None):
            reading.class_names = [
                *load_codebook(codebook, reading).names,
                *filter(None, [getattr(settings, "other", None)]),
            ]
        with progress.stage("read the graph"):
            tables = graph_tables(graph, edges, settings, folder, reading)
        home = None if out is None else locate(out)
        with (
            cpu_only() if settings.device == "cpu" else nullcontext(),
            open_workspace(
                home, likely_size(tables), 1 if is_shared else settings.shard_nodes, address, progress
            ) as space,
        ):
            bench = Workbench(space, tables, reading, folder, outsiders)
            del tables  # which may be a copy of all the caller's data
            with bench.engines:
                yield bench
