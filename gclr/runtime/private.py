"""All that gclr uses of Ray beyond its public API. tests/test_ray_internals.py shows when an upgrade breaks it."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray


def never_start_implicitly() -> None:
    """After we disconnect, a late call from one of Serve's threads would start a plain Ray, which listens on the
    network and queries cloud metadata addresses.
    """
    from ray._private import auto_init_hook

    auto_init_hook.enable_auto_connect = False


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray read the variable that says so when it was imported, which in a notebook may have been long before."""
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def forget_the_token() -> None:
    """Ray keeps the first that it has read."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()


def stop_serve_at_once() -> None:
    """Serve's client polls its controller from a thread, until it sees the controller die."""
    context = sys.modules.get("ray.serve.context")
    if context is not None and context._global_client is not None:
        controller = context._global_client._controller
        context._disconnect()
        ray.kill(controller)
        with suppress(ray.exceptions.RayError):
            ray.get(controller.check_alive.remote(), timeout=5)


def listen_on_the_nodes_address() -> None:
    """Serve is about to open this replica's gRPC port on every interface, even where Ray keeps to loopback."""
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)


def temporary_folder() -> Path:
    """Ray's, on this node."""
    return Path(ray._private.worker.global_worker.node.get_temp_dir_path())


def log_files() -> list[Path]:
    """What this worker has printed."""
    worker = ray._private.worker.global_worker
    return [Path(worker.get_out_file_path()), Path(worker.get_err_file_path())]


def is_running(job_id: str) -> bool:
    """Ray's public way to ask needs the dashboard."""
    from ray._private import state

    return any(job["JobID"] == job_id and not job["IsDead"] for job in state.jobs())


def launches() -> tuple[bool, str | None]:
    """Whether the autoscaler has a node on its way, and why its latest launch failed, if it did."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.experimental import internal_kv

    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    # The autoscaler of version 1 reports elsewhere.
    older: dict[str, Any] = json.loads(internal_kv._internal_kv_get("__autoscaling_status") or "{}")
    older = older.get("autoscaler_report", {})
    pending = [status.pending_launches, status.pending_nodes, older.get("pending_launches"), older.get("pending_nodes")]
    return any(pending), next((each.details or "no reason was given" for each in status.failed_launches), None)


def delete_without_waiting(app: str) -> None:
    from ray import serve

    serve.delete(app, _blocking=False)
