"""Run stages, each once. A task leaves a mark beside its output, and a job that is repeated skips marked tasks."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import safetensors.numpy

from gclr.io.arrays import grouped
from gclr.io.exchange import Exchange
from gclr.io.progress import Progress
from gclr.io.scratch import MachineFiles
from gclr.io.shards import Sharding, Shards, in_order
from gclr.io.storage import files_in, for_each, remove_folder, write_whole
from gclr.io.tensors import as_tensors, from_tensors, tensor_bytes
from gclr.settings.locations import Location
from gclr.stages.executor import LARGE_NODES, Executor, Needs, in_a_loop
from gclr.views.hardware import one_thread

WORKER = "GCLR_WORKER"  # an executor names its worker's node in this variable
_ANY_WORKER = Needs()
_SHARDS_READ_BY_THE_DRIVER = 8
Task = TypeVar("Task")
Value = TypeVar("Value")


@dataclass
class StageCost:
    tasks: int = 0
    resumed: int = 0  # that an earlier job had finished
    seconds: float = 0  # of all tasks together
    workers: list[str] = field(default_factory=list)  # `driver`, or the ids of Ray's nodes


@dataclass(frozen=True)
class Stages:
    root: Location
    progress: Progress = field(default_factory=Progress)
    node_count: int = 0  # a guess, until the graph has been read
    executor: Executor | None = None
    is_resumable: bool = False  # whether the folder outlasts this process
    inside: tuple[str, ...] = ()
    machine: MachineFiles = field(default_factory=MachineFiles)
    costs: dict[str, StageCost] = field(default_factory=lambda: defaultdict(StageCost))
    _finished: dict[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> Location:
        return self.root.joinpath(*self.inside)

    @property
    def is_large(self) -> bool:
        return self.node_count >= LARGE_NODES

    def within(self, name: str) -> "Stages":
        """`name` must tell apart whatever could make a stage give other results."""
        return replace(self, inside=(*self.inside, name))

    def shards(self, name: str, sharding: Sharding) -> Shards:
        return Shards(self.folder / name, sharding, self.machine)

    def exchange(self, name: str, partition_count: int, schema: pa.Schema) -> Exchange:
        return Exchange(self.folder / name, partition_count, schema)

    def run(
        self, name: str, function: Callable[[Task], Any], tasks: Iterable[Task], needs: Needs = _ANY_WORKER
    ) -> list[Any]:
        """What each task reported, as JSON. `function` writes its own output, under names that a repeat gives too."""
        marks, tasks = self.folder / "marks" / name.replace(" ", "-"), list(tasks)
        if str(marks) not in self._finished:
            reports, cost = self._marked(marks), self.costs[name]
            cost.tasks, cost.resumed = cost.tasks + len(reports), cost.resumed + len(reports)
            waiting = [(place, task) for place, task in enumerate(tasks) if place not in reports]
            work = partial(_with_a_mark, function, marks if self.is_resumable else None)
            for _, (place, report) in self.map(name, work, waiting, needs):
                reports[place] = json.loads(report)
                self.progress.update(len(reports), len(tasks), f"tasks to {name}")
            self._finished[str(marks)] = [reports[place] for place in range(len(tasks))]
        return self._finished[str(marks)]

    def map(
        self, name: str, function: Callable[[Task], Value], tasks: Sequence[Task], needs: Needs = _ANY_WORKER
    ) -> Iterator[tuple[int, Value]]:
        """For results that go to the driver, and are not kept. They come with their task's place, in any order."""
        timed, cost = partial(_timed, function, bool(needs.actors or needs.even_one)), self.costs[name]
        if self.spreads(len(tasks), needs):
            assert self.executor is not None
            results = self.executor.map(timed, tasks, replace(needs, folders=(self.root, *needs.folders)))
        else:
            results = in_a_loop(timed, tasks)
        for place, (result, seconds, worker) in results:
            cost.tasks, cost.seconds = cost.tasks + 1, round(cost.seconds + seconds, 3)
            cost.workers = sorted({*cost.workers, worker})
            yield place, result

    def collect(self, name: str, function: Callable[[Task], Value], tasks: Iterable[Task]) -> list[Value]:
        """As `map`, in the tasks' order."""
        results = dict(self.map(name, function, list(tasks)))
        return [results[place] for place in range(len(results))]

    def spreads(self, task_count: int, needs: Needs = _ANY_WORKER) -> bool:
        needs = replace(needs, folders=(self.root, *needs.folders))
        return (
            task_count > 1 - needs.even_one and self.executor is not None and self.executor.takes(self.is_large, needs)
        )

    def gather(self, rows_of: Callable[[np.ndarray], pa.Table], nodes: np.ndarray, sharding: Sharding) -> pa.Table:
        """`rows_of(nodes)`, without the driver's reading many shards."""
        groups = [places for _, places in grouped(nodes // sharding.shard_nodes)]
        if len(groups) <= _SHARDS_READ_BY_THE_DRIVER:
            return rows_of(nodes)
        tables = self.collect("gather rows", rows_of, [nodes[places] for places in groups])
        return in_order(list(zip(tables, groups, strict=True)))

    def once(self, name: str, kind: type[Value], fit: Callable[[], Value]) -> Value:
        """For what later stages build on. Fitted again on other hardware, it might not suit the finished shards."""
        file = self.folder / f"{name}.safetensors"
        if str(file) not in self._finished:
            with suppress(FileNotFoundError, safetensors.SafetensorError):
                if self.is_resumable:
                    self._finished[str(file)] = from_tensors(kind, safetensors.numpy.load(file.read_bytes()))
        if str(file) not in self._finished:
            self._finished[str(file)] = fit()
            if self.is_resumable:
                write_whole(file, tensor_bytes(as_tensors(self._finished[str(file)])))
        return self._finished[str(file)]

    def drop(self, *outputs: Shards | Exchange) -> None:
        """Once every stage that reads them has finished."""
        for output in outputs:
            remove_folder(output.folder)

    def _marked(self, marks: Location) -> dict[int, Any]:
        files = files_in(marks, ".json") if self.is_resumable else []
        contents = zip(files, for_each(lambda file: file.read_bytes(), files), strict=True)
        return {int(file.stem): json.loads(content) for file, content in contents if content.endswith(b"\n")}


def _with_a_mark(function: Callable[[Task], Any], marks: Location | None, placed: tuple[int, Task]) -> tuple[int, str]:
    place, task = placed
    report = json.dumps(function(task), default=lambda numbers: numbers.tolist())
    if marks is not None:
        write_whole(marks / f"{place}.json", f"{report}\n".encode())
    return place, report


def _timed(function: Callable[[Task], Value], runs_a_model: bool, task: Task) -> tuple[Value, float, str]:
    started = time.perf_counter()
    with nullcontext() if runs_a_model else one_thread():
        return function(task), time.perf_counter() - started, os.environ.get(WORKER, "driver")
