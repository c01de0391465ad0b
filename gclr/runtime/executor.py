"""A stage's tasks on Ray Data, which schedules them, holds back the waiting ones, and repeats lost ones."""

import logging
import math
import os
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.io.scratch import MachineFiles
from gclr.io.shards import forget_wholes
from gclr.runtime.ray_cluster import RayCluster
from gclr.stages.executor import Needs
from gclr.stages.runner import WORKER
from gclr.views.hardware import cpu_only

_TASK_BYTES = 2**30  # of memory, so that a machine with many cores and little of it runs fewer at once
_LOST_WORKERS = 20  # that one task outlives
_CALLS_PER_ACTOR = 4
_CLEANING_SECONDS = 20


class RayData:
    def __init__(self, ray_cluster: RayCluster, progress: Progress) -> None:
        self._ray_cluster, self._progress, self._was_used = ray_cluster, progress, False
        self.is_standing_by = False

    def takes(self, is_large: bool, needs: Needs) -> bool:
        if self.is_standing_by:
            return False
        if not self._ray_cluster.attached:
            return is_large or needs.open_calls > 0
        self._ray_cluster.connect()
        from gclr.runtime.placement import drivers_resources

        resource = "GPU" if needs.gpu else "CPU"
        return needs.open_calls > 0 or not self._is_bound(needs) or drivers_resources().get(resource, 0) >= 1

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any], needs: Needs) -> Iterator[tuple[int, Any]]:
        self._ray_cluster.connect()
        import ray.data
        from ray import cloudpickle

        self._was_used, options = True, self._options(needs, len(tasks))
        quieten_ray_data()
        # As an argument: Ray's dashboard and logs would show a runtime environment, keys and all.
        buckets = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))}
        work = _Work(ray.put(cloudpickle.dumps(function)), buckets, needs.gpu)
        rows = [{"place": place, "task": cloudpickle.dumps(task)} for place, task in enumerate(tasks)]
        options |= (
            {"fn": _Actor, "fn_constructor_args": (work,)}
            if "compute" in options
            else {"fn": _task, "fn_args": (work,)}
        )
        results = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
            batch_size=1, batch_format="pyarrow", **options
        )
        try:
            for block in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for row in pa.table(block).to_pylist():
                    result, error = cloudpickle.loads(row["outcome"])
                    if error is not None:
                        raise error
                    yield row["place"], result
        except ray.exceptions.RayError as error:
            raise GclrError(f"A worker failed: {first_line(error)}") from error

    def clean_up(self, machine: MachineFiles) -> None:
        """On every node. What a lost one keeps, the next job there removes."""
        if self._was_used and self._ray_cluster.attached:
            from gclr.runtime.placement import all_nodes, on_nodes

            on_nodes(all_nodes(), machine.remove, _CLEANING_SECONDS)

    def _is_bound(self, needs: Needs) -> bool:
        """To the driver's node."""
        cluster = self._ray_cluster
        return cluster.attached and (needs.drivers_machine or not all(map(cluster.all_nodes_see, needs.folders)))

    def _options(self, needs: Needs, task_count: int) -> dict[str, Any]:
        import ray.data

        from gclr.runtime.placement import beside_the_driver, drivers_resources

        is_bound = self._is_bound(needs)
        options: dict[str, Any] = {"label_selector": beside_the_driver()} if is_bound else {}
        # On a cluster, machines come and go. On one, an actor's crash would only repeat, and Ray warns of restarts.
        restarts = _LOST_WORKERS * self._ray_cluster.attached
        if needs.open_calls:  # such actors mostly wait, and keep no CPU from other work
            cores = drivers_resources().get("CPU", 0) if is_bound else self._ray_cluster.total("CPU")
            actors = min(math.ceil(min(needs.open_calls, task_count) / _CALLS_PER_ACTOR), max(int(cores), 1))
            each = math.ceil(needs.open_calls / actors)
            pool = {"max_tasks_in_flight_per_actor": 4 * each, "max_concurrent_calls_per_actor": each}
            compute = ray.data.ActorPoolStrategy(size=actors, enable_true_multi_threading=True, **pool)
            return options | {"compute": compute, "num_cpus": 0, "max_restarts": restarts}
        self._ray_cluster.wait_for_one(needs.gpu, "A stage", self._progress)
        if needs.actors:
            most = min(max(self._ray_cluster.total("GPU" if needs.gpu else "CPU"), needs.actors), task_count)
            compute = ray.data.ActorPoolStrategy(min_size=1, max_size=most, max_tasks_in_flight_per_actor=1)
            return options | {
                "compute": compute,
                "num_cpus": 1,
                "num_gpus": int(needs.gpu),
                "max_restarts": restarts,
            }
        memory = min(_TASK_BYTES, int(drivers_resources().get("memory", 0)) // 2)
        return options | {"num_cpus": 1, "memory": memory, "max_retries": _LOST_WORKERS}


class _Work:
    """A worker loads the function once for a stage, so that it can keep what it has opened."""

    _loaded: tuple[Any, Callable[[Any], Any]] | None = None
    _loading = threading.Lock()

    def __init__(self, function: Any, environment: dict[str, str], on_gpu: bool) -> None:
        self._function, self._environment, self._on_gpu = function, environment, on_gpu

    def __call__(self, rows: pa.Table) -> pa.Table:
        from ray import cloudpickle

        outcomes = []
        for row in rows.to_pylist():
            try:
                with nullcontext() if self._on_gpu else cpu_only():
                    outcome: tuple[Any, Exception | None] = self._load()(cloudpickle.loads(row["task"])), None
            except Exception as error:  # as a value: raised, it would reach the driver without its type
                if not isinstance(error, GclrError):
                    error.add_note(traceback.format_exc())
                outcome = None, error
            outcomes.append(cloudpickle.dumps(outcome))
        return pa.table({"place": rows["place"], "outcome": pa.array(outcomes, pa.large_binary())})

    def _load(self) -> Callable[[Any], Any]:
        import ray

        with _Work._loading:
            if _Work._loaded is None or _Work._loaded[0] != self._function.hex():
                os.environ.update(self._environment | {WORKER: ray.get_runtime_context().get_node_id()[:8]})
                forget_wholes()
                _Work._loaded = self._function.hex(), ray.cloudpickle.loads(ray.get(self._function))
            return _Work._loaded[1]


def _task(rows: pa.Table, work: _Work) -> pa.Table:
    return work(rows)


class _Actor:
    def __init__(self, work: _Work) -> None:
        self._work = work

    def __call__(self, rows: pa.Table) -> pa.Table:
        return self._work(rows)


def quieten_ray_data() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # until Ray 2.64, which we do not allow
