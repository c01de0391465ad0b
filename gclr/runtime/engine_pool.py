"""Long-lived engine actors: the replicas of one Ray Serve deployment, started on the first call."""

import logging
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch

from gclr.errors import GclrError, first_line
from gclr.llm.requests import Reply, Request
from gclr.llm.spec import ModelSpec
from gclr.progress import Progress
from gclr.runtime.ray_cluster import RayCluster

_OPEN_CALLS_PER_REPLICA = 4
_ATTEMPTS = 3
_START_DEADLINE_SECONDS = 3600  # a new cloud node and a large download both fit


class EnginePool:
    def __init__(self, ray_cluster: RayCluster, spec: ModelSpec, max_replicas: int, progress: Progress) -> None:
        self._ray_cluster, self._spec, self._max_replicas, self._progress = ray_cluster, spec, max_replicas, progress
        self._prompts_per_call = 64 if spec.on_gpu else 16
        self._app: str | None = None
        self._handle: Any = None
        self._lease: Any = None
        self._failure: GclrError | None = None
        self.loads = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # After an error an embedded Ray is about to be ended whole, which is quicker than draining an engine.
        self.release(delete_app=error_type is None or self._ray_cluster.attached)

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        if self._handle is None:
            with self._progress.stage("load the model"):
                self._start()
        open_calls: deque[tuple[int, Sequence[Request], Any]] = deque()
        for first in range(0, len(requests), self._prompts_per_call):
            batch = requests[first : first + self._prompts_per_call]
            open_calls.append((first, batch, self._handle.answer.remote(batch)))
            if len(open_calls) >= _OPEN_CALLS_PER_REPLICA * self._max_replicas:
                yield self._collect(*open_calls.popleft())
        while open_calls:
            yield self._collect(*open_calls.popleft())

    def release(self, delete_app: bool = True) -> None:
        """Free the engines' memory and GPUs. A later call starts them again."""
        if self._app is not None:
            from ray import serve

            app, handle, self._app, self._handle = self._app, self._handle, None, None
            if handle is not None:
                handle.shutdown()  # or its thread goes on sending metrics after Ray is gone
            if delete_app:
                serve.delete(app)
                self._lease = None

    def _collect(self, first: int, batch: Sequence[Request], call: Any) -> dict[int, Reply]:
        from ray import exceptions

        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                return dict(enumerate(call.result(), first))
            except (exceptions.RayActorError, exceptions.RayTaskError) as error:  # Serve retries no running call
                reason = first_line(getattr(error, "cause", None) or error)
                if attempts_left:
                    call = self._handle.answer.remote(batch)
        raise GclrError(f"The engine for {self._spec.name} failed {_ATTEMPTS} times on one batch: {reason}")

    def _start(self) -> None:
        if self._failure is not None:  # a sweep would otherwise try again for every trial
            raise self._failure
        self._ray_cluster.connect()
        torch.cuda.empty_cache()  # vLLM claims most of a GPU that this process may have used
        from ray import serve

        from gclr.runtime.replica import EngineReplica, Lease

        quiet = {"log_level": "ERROR", "enable_access_log": False}
        logging.getLogger("ray.serve").disabled = True
        serve.start(proxy_location="Disabled")
        self._app, self._lease = f"gclr-{uuid.uuid4().hex[:12]}", Lease.remote()  # type: ignore[attr-defined]
        deployment = serve.deployment(
            EngineReplica,
            max_ongoing_requests=_OPEN_CALLS_PER_REPLICA,
            autoscaling_config={
                "min_replicas": 1,
                "max_replicas": self._max_replicas,
                "target_ongoing_requests": _OPEN_CALLS_PER_REPLICA - 1,
                "upscale_delay_s": 5,
            },
            graceful_shutdown_wait_loop_s=0.1,
            graceful_shutdown_timeout_s=5,
            logging_config=quiet,
            **_placement(self._spec),
        )
        application = deployment.bind(self._spec, self._lease)
        target = serve.RunTarget(application, name=self._app, route_prefix=None)
        (self._handle,) = serve.run_many([target], wait_for_applications_running=False)
        try:
            self._wait_until_running(self._app)
            if (error := self._handle.load_error.remote().result()) is not None:
                raise GclrError(f"Cannot load the model {self._spec.name}: {error}")
        except GclrError as failure:
            self._failure = failure
            self.release()
            raise
        self.loads += 1

    def _wait_until_running(self, app: str) -> None:
        from ray import serve

        deadline = time.monotonic() + _START_DEADLINE_SECONDS
        while (status := serve.status().applications[app]).status != "RUNNING":
            if status.status == "DEPLOY_FAILED" or time.monotonic() > deadline:
                details = " ".join(deployment.message for deployment in status.deployments.values())
                raise GclrError(f"The engine for {self._spec.name} did not start: {' '.join(details.split())[-400:]}")
            time.sleep(0.2)


def _placement(spec: ModelSpec) -> dict[str, Any]:
    """Engines reserve no CPU: on a small machine they would starve Ray Data and Tune."""
    if spec.shards == 1:
        return {"ray_actor_options": {"num_cpus": 0, "num_gpus": int(spec.on_gpu)}}
    return {
        "ray_actor_options": {"num_cpus": 0},
        "placement_group_bundles": [{"GPU": 1}] * spec.shards,
        "placement_group_strategy": "STRICT_PACK" if spec.pipeline_parallel == 1 else "PACK",
    }
