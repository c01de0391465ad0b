"""Long-lived engine actors: the replicas of one Ray Serve deployment, started on the first call."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.llm.requests import Reply, Request
from gclr.llm.spec import ModelSpec
from gclr.llm.threads import as_they_finish
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import ModelSettings
from gclr.views.hardware import free_gpu_memory

if TYPE_CHECKING:
    from gclr.runtime.engine_client import EngineClient
    from gclr.runtime.placement import Shape

_OPEN_CALLS_PER_REPLICA = 4
_STARTS = 3  # of two attempts each; a model that will not load gets no second start


class EnginePool:
    def __init__(self, ray_cluster: RayCluster, spec: ModelSpec, settings: ModelSettings, progress: Progress) -> None:
        self._ray_cluster, self._spec, self._settings, self._progress = ray_cluster, spec, settings, progress
        self.prompts_per_call = spec.prompts_per_call
        self.open_calls = _OPEN_CALLS_PER_REPLICA * settings.max_replicas
        self._client: EngineClient | None = None
        self._janitor: Any = None
        self.failure: GclrError | None = None
        self.loads = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # After an error an embedded Ray is about to be ended whole, which is quicker than draining an engine.
        self.release(delete_app=error_type is None or self._ray_cluster.attached)

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        client, size = self.client(), self.prompts_per_call
        firsts = range(0, len(requests), size)
        for first, replies in as_they_finish(
            lambda at: client.answer(requests[at : at + size]), firsts, self.open_calls
        ):
            yield dict(enumerate(replies, first))

    def client(self) -> "EngineClient":
        """The first engine has loaded when this returns."""
        if self.failure is not None:  # a sweep would otherwise try again for every trial
            raise self.failure
        if self._client is None:
            try:
                self._start()
            except GclrError as failure:
                self.failure = failure
                self.release()
                raise
        assert self._client is not None
        return self._client

    def release(self, delete_app: bool = True) -> None:
        """Free the engines' memory and GPUs. A later call starts them again."""
        client, self._client = self._client, None
        if client is not None:
            import ray
            from ray import serve

            client.closed = True
            client.handle.shutdown()  # or its thread goes on sending metrics after Ray is gone
            if delete_app:
                serve.delete(client.app)
                if self._janitor is not None:
                    ray.kill(self._janitor)

    def _start(self) -> None:
        self._ray_cluster.connect()
        free_gpu_memory()  # vLLM claims most of a GPU that this process may have used
        from gclr.runtime.engine_client import EngineUnavailable
        from gclr.runtime.placement import Shape, wait_for_room

        spec = self._spec
        shape = Shape(spec.shards, "GPU", on_one_node=spec.pipeline_parallel == 1) if spec.on_gpu else None
        for starts_left in reversed(range(_STARTS)):
            if shape:
                wait_for_room(shape, f"An engine for {spec.name}", self._ray_cluster.attached, self._progress)
            with self._progress.stage("load the model"), suppress(*[EngineUnavailable] * bool(starts_left)):
                self._client = self._deploy(shape)
                self._client.answer([])  # an open call also keeps the pool from shrinking while its engine loads
                self.loads += 1
                return
            self.release()

    def _deploy(self, shape: "Shape | None") -> "EngineClient":
        import ray
        from ray import serve

        from gclr.runtime.engine_client import EngineClient
        from gclr.runtime.janitor import hire_janitor
        from gclr.runtime.replica import EngineReplica

        app, settings, attached = f"gclr-{uuid.uuid4().hex[:12]}", self._settings, self._ray_cluster.attached
        if attached:
            self._janitor = hire_janitor(app)
        logging.getLogger("ray.serve").disabled = True
        with suppress(ValueError):  # another job started Serve in the same moment
            serve.start(proxy_location="Disabled")
        if attached:
            ray.get(self._janitor.ready.remote())
        deployment = serve.deployment(
            EngineReplica,
            max_ongoing_requests=_OPEN_CALLS_PER_REPLICA,
            autoscaling_config={
                "min_replicas": max(settings.min_replicas, 0 if attached else 1),  # nobody waits for a private Ray
                "initial_replicas": max(settings.min_replicas, 1),
                "max_replicas": settings.max_replicas,
                "target_ongoing_requests": _OPEN_CALLS_PER_REPLICA - 1,
                "look_back_period_s": 12,
                "upscale_delay_s": 5,
                "downscale_delay_s": settings.idle_seconds,
            },
            max_constructor_retry_count=2,  # engines that start side by side can collide on a port
            health_check_period_s=5,
            graceful_shutdown_wait_loop_s=0.1,
            graceful_shutdown_timeout_s=5,
            logging_config={"log_level": "ERROR", "enable_access_log": False},
            **_placement(shape, attached),
        )
        target = serve.RunTarget(deployment.bind(self._spec), name=app, route_prefix=None)
        (handle,) = serve.run_many([target], wait_for_applications_running=False)
        return EngineClient(handle, app, self._spec.name, shape)


def _placement(shape: "Shape | None", attached: bool) -> dict[str, Any]:
    """Engines reserve no CPU: on a small machine they would starve Ray Data and Tune."""
    if shape is None:  # a CPU engine uses all the cores of its node
        return {"ray_actor_options": {"num_cpus": 0}, "max_replicas_per_node": 1 if attached else None}
    return {
        # The GPUs of a sharded engine go to vLLM's own workers, one a bundle.
        "ray_actor_options": {"num_cpus": 0, "num_gpus": int(shape.count == 1)},
        "placement_group_bundles": shape.bundles,
        "placement_group_strategy": shape.strategy,
    }
