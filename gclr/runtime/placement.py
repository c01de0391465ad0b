"""Whether a cluster has, or will get, a machine for a piece of work. Ray itself would wait for one for ever."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.runtime.private import launches

LAUNCH_DEADLINE_SECONDS = 3600  # even scarce spot machines come within that
_QUIET_SECONDS = 30  # several rounds of any autoscaler


@dataclass(frozen=True)
class Shape:
    count: int
    resource: str = "GPU"
    on_one_node: bool = True

    def __str__(self) -> str:
        return f"{self.count} {self.resource}" + f"s{' on one node' * self.on_one_node}" * (self.count > 1)

    @property
    def bundles(self) -> list[dict[str, float]]:
        return [{self.resource: 1}] * self.count

    @property
    def strategy(self) -> str:
        return "STRICT_PACK" if self.on_one_node else "PACK"

    def most(self) -> int:
        """What the nodes that are up could give it, once other work has left them."""
        amounts = [int(node["Resources"].get(self.resource, 0)) for node in ray.nodes() if node["Alive"]]
        return max(amounts) if self.on_one_node else sum(amounts)

    def fits(self) -> bool:
        return self.most() >= self.count


def wait_for_room(shape: Shape, what: str, can_grow: bool, progress: Progress) -> None:
    """A cluster does not tell which nodes it could add. So ask for the shape, and see if its autoscaler responds."""
    if shape.fits():
        return
    lacking = f"{what} needs {shape}"
    if not can_grow:
        raise GclrError(f"{lacking}, and this machine has {shape.most()}.")
    request = ray.util.placement_group(shape.bundles, shape.strategy)
    began = active = time.monotonic()
    last_failure = None
    try:
        with progress.stage(f"wait for a node with {shape}"):
            while not shape.fits():
                launching, failure = launches()
                active = time.monotonic() if launching else active
                if failure and not last_failure:
                    progress.note(f"A node did not start, and the autoscaler goes on trying: {failure}")
                last_failure = failure or last_failure
                if time.monotonic() - active > _QUIET_SECONDS and not last_failure:
                    raise GclrError(
                        f"{lacking}, and the most that the cluster offers is {shape.most()}. No larger node is being "
                        "added: it has no such node type, is at its max_workers, or does not autoscale."
                    )
                if time.monotonic() - began > LAUNCH_DEADLINE_SECONDS:
                    raise GclrError(f"{lacking}. No such node came within an hour. {last_failure or ''}")
                time.sleep(1)
    finally:
        ray.util.remove_placement_group(request)


def beside_the_driver() -> dict[str, str]:
    """A label selector. Workers may be spot machines, and do not see the driver's files."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def drivers_resources() -> dict[str, float]:
    return next(node["Resources"] for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())


def drivers_node_resource() -> dict[str, float]:
    """For a placement group of Tune's, which takes no labels."""
    return {next(name for name in drivers_resources() if name.startswith("node:") and "internal" not in name): 0.001}


def all_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def other_nodes() -> set[str]:
    return all_nodes() - set(beside_the_driver().values())


def on_nodes(nodes: set[str], function: Callable[[], Any], seconds: float) -> list[Any]:
    """Nodes that are lost meanwhile, or too slow, give no result."""
    task = ray.remote(num_cpus=0, max_retries=0)(lambda: function())
    calls = [task.options(label_selector={"ray.io/node-id": node}).remote() for node in nodes]
    done, late = ray.wait(calls, num_returns=len(calls), timeout=seconds) if calls else ([], [])
    for call in late:
        ray.cancel(call)
    results = []
    for call in done:
        with suppress(ray.exceptions.RayError):
            results.append(ray.get(call))
    return results
