"""Stream row groups of Parquet through a function that waits on the engines, with Ray Data."""

import logging
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from gclr.errors import EngineFailed, GclrError, first_line

_CALLS_PER_ACTOR = 16
# Ray Data looks at its tasks ten times a second, at a cost to an engine on the same cores. With a queue, it need not.
_QUEUED_ROUNDS, _LOOK_EVERY_SECONDS = 4, 0.5


class _Apply:
    def __init__(self, function: Callable[[pa.Table], dict[str, Any]], environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self._function = function

    def __call__(self, groups: pa.Table) -> pa.Table:
        try:
            return pa.Table.from_pylist([self._function(_read(**group)) for group in groups.to_pylist()])
        except (GclrError, OSError) as error:  # as a value: raised, it would reach the driver without its reason
            return pa.table({"error": [str(error)], "log": [getattr(error, "log", "")]})


def _read(file: str, number: int) -> pa.Table:
    with pq.ParquetFile(file) as opened:
        return opened.read_row_group(number)


def stream_row_groups(
    groups: Sequence[tuple[Path, int]], function: Callable[[pa.Table], dict[str, Any]], at_once: int
) -> Iterator[dict[str, Any]]:
    """What `function` reports of each row group, in any order. Only `at_once` groups are read at any time.

    The actors do little but wait. They stay on the driver's node, where the cache is, and keep no GPU node up.
    """
    import ray.data
    from ray.data._internal.execution import streaming_executor_state

    from gclr.runtime.placement import beside_the_driver

    quieten_ray_data()
    actors = math.ceil(min(at_once, len(groups)) / _CALLS_PER_ACTOR)
    each = math.ceil(at_once / actors)
    pool = ray.data.ActorPoolStrategy(
        size=actors,
        max_tasks_in_flight_per_actor=_QUEUED_ROUNDS * each,
        max_concurrent_calls_per_actor=each,
        enable_true_multi_threading=True,
    )
    # As an argument: Ray's dashboard and logs would show a runtime environment, keys and all.
    buckets = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))}
    # The actors read the groups themselves. Read tasks that reserve no CPU would each start a process of their own.
    places = [{"file": str(file), "number": number} for file, number in groups]
    reports = ray.data.from_items(places, override_num_blocks=len(places)).map_batches(
        _Apply,
        fn_constructor_args=(function, buckets),
        batch_size=None,
        batch_format="pyarrow",
        compute=pool,
        max_restarts=0,
        num_cpus=0,
        label_selector=beside_the_driver(),
    )
    try:
        with mock.patch.object(streaming_executor_state, "WAIT_FOR_TASK_COMPLETION_TIMEOUT_S", _LOOK_EVERY_SECONDS):
            for block in reports.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for report in pa.table(block).to_pylist():
                    if "error" in report:
                        raise (
                            EngineFailed(report["error"], report["log"])
                            if report["log"]
                            else GclrError(report["error"])
                        )
                    yield report
    except ray.exceptions.RayError as error:
        raise GclrError(f"The stream failed: {first_line(error)}") from error


def quieten_ray_data() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # until Ray 2.64, which we do not allow
