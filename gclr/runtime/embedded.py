"""A private Ray for one machine: loopback only, no telemetry, no metadata look-ups, and nothing left running."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from gclr.runtime.environment import environment

_LOOPBACK = "lo0" if psutil.MACOS else "lo"
LOOPBACK_ENVIRONMENT = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": _LOOPBACK, "NCCL_SOCKET_IFNAME": _LOOPBACK}
PRIVATE_ENVIRONMENT = {
    **LOOPBACK_ENVIRONMENT,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # selects loopback on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # or Ray reports that reporting is off
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Nobody reads a private Ray's metrics or events, and its polling takes the cores from an engine on the CPU.
_QUIET_ENVIRONMENT = {
    "RAY_enable_metrics_collection": "0",
    "RAY_prestart_worker_first_driver": "0",  # such workers lack our runtime environment, and would only idle
    "RAY_enable_timeline": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_raylet_report_resources_period_milliseconds": "500",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "60000",
}
# Ray keeps its token for the life of the process, so every embedded Ray of this process shares one.
_TOKEN = secrets.token_hex(32)
_MARK = "GCLR_EMBEDDED_RAY"
_LONGEST_SCRATCH_PATH = 32  # Ray adds about 70 bytes, and a Mac allows 103


@contextmanager
def embedded_ray(worker_environment: Mapping[str, str]) -> Iterator[None]:
    with (
        _scratch_folder() as scratch,
        environment({**PRIVATE_ENVIRONMENT, **_QUIET_ENVIRONMENT, "RAY_AUTH_TOKEN": _TOKEN, "RAY_TMPDIR": scratch}),
    ):
        import ray
        from ray._private import node, ray_constants, worker
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # Ray asks the clouds' metadata addresses where it runs, unless it finds this file in its home folder.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        real_home = str(Path.home())
        AuthenticationTokenLoader.instance().reset_cache()
        # The constant was fixed at import, which in a notebook may have been long before.
        loopback = mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)
        # Ray prints its retries even with log_to_driver off. Failures that matter reach us as exceptions.
        with loopback, mock.patch.object(worker, "print_to_stdstream", lambda *_, **__: None):
            try:
                with environment({"HOME": scratch, _MARK: scratch}), mock.patch.object(node.Node, "start_log_monitor"):
                    ray.init(
                        address="local",
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.ERROR,
                        runtime_env={"env_vars": {**worker_environment, "HOME": real_home}},
                    )
                yield
            finally:
                started = _processes_of(scratch)
                try:
                    _stop_serve()
                    ray.shutdown()
                finally:
                    _end(started | _processes_of(scratch))
                    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """Ray's sockets go there, and their paths must be short. A long one is reached through a link in /tmp."""
    parent = os.environ.get("RAY_TMPDIR") or None
    with tempfile.TemporaryDirectory(prefix="gclr-", dir=parent, ignore_cleanup_errors=True) as scratch:
        if len(os.fsencode(scratch)) <= _LONGEST_SCRATCH_PATH:
            yield scratch
            return
        (link := Path("/tmp", Path(scratch).name)).symlink_to(Path(scratch).resolve())
        try:
            yield str(link)
        finally:
            link.unlink()


def _stop_serve() -> None:
    """Serve's client polls its controller from a thread, until it sees the controller die."""
    context = sys.modules.get("ray.serve.context")
    if context is not None and context._global_client is not None:
        import ray

        controller = context._global_client._controller
        context._disconnect()
        ray.kill(controller)
        with suppress(ray.exceptions.RayError):
            ray.get(controller.check_alive.remote(), timeout=5)


def _processes_of(scratch: str) -> set[psutil.Process]:
    """This Ray's processes and no others: those that inherited its mark, and their descendants."""
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(_MARK) == scratch:
                found |= {process, *process.children(recursive=True)}
    return found


def _end(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=2)
