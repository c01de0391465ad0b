"""A private Ray for one machine: loopback only, no telemetry, no metadata look-ups, and nothing left running."""

import logging
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil

from gclr.runtime import reaper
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
_LONGEST_SCRATCH_PATH = 32  # Ray adds about 70 bytes, and a Mac allows 103


@contextmanager
def embedded_ray(worker_environment: Mapping[str, str]) -> Iterator[None]:
    with (
        _scratch_folder() as scratch,
        environment({**PRIVATE_ENVIRONMENT, **_QUIET_ENVIRONMENT, "RAY_AUTH_TOKEN": _TOKEN, "RAY_TMPDIR": scratch}),
    ):
        import ray

        from gclr.runtime import private

        # Ray asks the clouds' metadata addresses where it runs, unless it finds this file in its home folder.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        real_home = str(Path.home())
        private.forget_the_token()
        with private.on_loopback(), _reaped(scratch):
            try:
                with environment({"HOME": scratch, reaper.MARK: scratch}):
                    ray.init(
                        address="local",
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.ERROR,
                        runtime_env={"env_vars": {**worker_environment, "HOME": real_home}},
                    )
                yield
            finally:
                started = reaper.processes_of(scratch)
                try:
                    private.stop_serve_at_once()
                    ray.shutdown()
                finally:
                    reaper.end(started | reaper.processes_of(scratch))
                    private.forget_the_token()


@contextmanager
def _reaped(scratch: str) -> Iterator[None]:
    """Should this process be killed meanwhile."""
    command, quiet = [sys.executable, "-P", reaper.__file__, scratch], subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as watching:
        try:
            yield
        finally:
            watching.kill()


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
