"""One engine of the pool, as it runs on a worker."""

import asyncio
import contextlib
import os
from collections.abc import Sequence

import ray
from ray import serve
from ray._common.network_utils import build_address
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve._private import replica as serve_replica

from gclr.errors import first_line
from gclr.llm.requests import Reply, Request
from gclr.llm.spec import ModelSpec, load_backend
from gclr.runtime.ray_cluster import WORKER_ENVIRONMENT, hide_gpus, use_all_cores


@ray.remote(num_cpus=0)
class Lease:
    """Owned by the driver, so Ray ends it when the driver dies, even by SIGKILL."""

    async def hold(self) -> None:
        await asyncio.Event().wait()


class EngineReplica:
    def __init__(self, spec: ModelSpec, lease: ray.actor.ActorHandle) -> None:
        os.environ.update(WORKER_ENVIRONMENT)
        _listen_on_the_nodes_address()
        if not spec.on_gpu:
            hide_gpus()
            use_all_cores()
        self._watch = asyncio.get_event_loop().create_task(_delete_app_after(lease))
        self._load_error: str | None = None
        try:
            self._backend = load_backend(spec)
        except Exception as error:  # raised here, Serve would retry for minutes and then hide the reason
            self._load_error = first_line(error)

    async def load_error(self) -> str | None:
        return self._load_error

    async def answer(self, requests: Sequence[Request]) -> list[Reply]:
        if self._load_error is not None:
            return [Reply(error=self._load_error)] * len(requests)
        return await self._backend.answer(requests)

    async def check_health(self) -> None:
        if self._load_error is None:
            await self._backend.check_health()

    def __del__(self) -> None:
        if hasattr(self, "_backend"):
            self._backend.close()


def _listen_on_the_nodes_address() -> None:
    """Serve is about to open this replica's gRPC port on every interface, even where Ray keeps to loopback."""
    address = build_address(ray.util.get_node_ip_address(), 0)
    serve_replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)


async def _delete_app_after(lease: ray.actor.ActorHandle) -> None:
    """Serve apps outlive their driver, and would keep their GPUs."""
    app = serve.get_replica_context().app_name
    with contextlib.suppress(ray.exceptions.ActorDiedError):
        await lease.hold.remote()
    await asyncio.to_thread(serve.delete, app, _blocking=False)
