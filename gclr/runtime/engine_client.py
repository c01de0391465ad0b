"""Calls to a pool's engines, from any thread of any process. Serve itself retries no call that it has begun."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import DeploymentUnavailableError, RayServeException

from gclr.errors import EngineFailed, GclrError
from gclr.llm.requests import Reply, Request
from gclr.runtime.engine_log import is_packed, unpacked_failure
from gclr.runtime.placement import LAUNCH_DEADLINE_SECONDS, Shape

_PAUSES_SECONDS = (1, 2, 4, 8, 16)  # before each further attempt; together, longer than a health check takes
_LOOK_EVERY_SECONDS = 20
_RELOAD_DEADLINE_SECONDS = 600


class EngineUnavailable(EngineFailed):
    """The engines were lost while they loaded, for a cause outside the model."""


@dataclass
class EngineClient:
    handle: Any
    app: str
    model_name: str
    shape: Shape | None
    closed: bool = False
    _finished_calls: int = 0

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        yield dict(enumerate(self.answer(requests)))

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Attempts count only while no other call finishes: a pool that gets work done may lose any number of nodes."""
        pauses, finished_before = iter(_PAUSES_SECONDS), self._finished_calls
        told = ""  # of the failure; best of all by the engine itself
        while True:
            try:
                replies = self._result(self.handle.answer.remote(requests))
            except DeploymentUnavailableError:
                raise self._start_failure() from None
            except (RayError, RayServeException) as error:
                told = str(error) if is_packed(str(error)) or not is_packed(told) else told
                if self._finished_calls > finished_before:
                    pauses, finished_before = iter(_PAUSES_SECONDS), self._finished_calls
                if (pause := next(pauses, None)) is None:
                    lead = f"The engine for {self.model_name} failed {len(_PAUSES_SECONDS) + 1} times in a row"
                    raise unpacked_failure(lead, told) from None
                self._pause(pause)
            else:
                self._finished_calls += 1
                return replies

    def _result(self, call: Any) -> list[Reply]:
        """Waiting has no end while engines work or load, or while other jobs hold the GPUs."""
        looked = well = time.monotonic()
        while not self.closed:
            try:
                return call.result(timeout_s=0.5)
            except TimeoutError as error:
                if isinstance(error, RayError) and hasattr(error, "cause"):  # the engine's own, not our wait's
                    raise
            if time.monotonic() - looked > (_LOOK_EVERY_SECONDS if self._finished_calls else 1):
                looked = time.monotonic()
                if (trouble := self._trouble()) is None:
                    well = looked
                elif looked - well >= trouble[1]:
                    raise trouble[0]
        raise GclrError("The engines were released.")

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self.closed:
            time.sleep(0.1)

    def _trouble(self) -> tuple[GclrError, float] | None:
        """Why no engine is running, if that is worth giving up for, and after how long."""
        if (deployment := self._deployment()) is None:
            return GclrError(f"The Serve application {self.app} was deleted while this job was using it."), 0
        if deployment.replica_states.get("RUNNING"):
            return None
        if deployment.status in ("DEPLOY_FAILED", "UNHEALTHY") and not self._finished_calls:
            return self._start_failure(), 0  # Serve has given up, but leaves the calls that it had queued waiting
        if self.shape and not self.shape.fits():
            return GclrError(f"No node with {self.shape} has come back for an hour."), LAUNCH_DEADLINE_SECONDS
        return (self._start_failure(), _RELOAD_DEADLINE_SECONDS) if deployment.status == "UNHEALTHY" else None

    def _start_failure(self) -> GclrError:
        message = deployment.message if (deployment := self._deployment()) else ""
        if is_packed(message):
            return unpacked_failure(f"Cannot load the model {self.model_name}", message)
        return EngineUnavailable(
            f"The engine for {self.model_name} did not start: {' '.join(message.split())[-400:]}", message
        )

    def _deployment(self) -> Any:
        application = serve.status().applications.get(self.app)
        return application and next(iter(application.deployments.values()), None)
