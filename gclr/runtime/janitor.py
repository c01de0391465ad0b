"""Serve applications outlive their driver, and would keep their GPUs. A janitor deletes one when its driver is gone."""

import threading
import time
from typing import Any

import ray
from ray import serve

from gclr.runtime.private import delete_without_waiting, is_running


@ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})
class Janitor:
    """On the head node, so that it is there even when no engine is."""

    def __init__(self, app: str, job_id: str) -> None:
        itself = ray.get_runtime_context().current_actor
        threading.Thread(target=_sweep_after, args=(app, job_id, itself), daemon=True).start()

    def ready(self) -> None:
        pass


def hire_janitor(app: str) -> Any:
    return Janitor.options(lifetime="detached").remote(app, ray.get_runtime_context().get_job_id())  # type: ignore[attr-defined]


def _sweep_after(app: str, job_id: str, janitor: ray.actor.ActorHandle) -> None:
    while is_running(job_id):
        time.sleep(2)
    try:
        if app in serve.status().applications:
            delete_without_waiting(app)
    finally:
        ray.kill(janitor)
