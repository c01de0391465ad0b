"""Calls from workers to an object that stays in the driver. It answers one at a time."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray import cloudpickle

from gclr.runtime.placement import beside_the_driver

_got: Callable[[Any], bytes] = ray.get


class _Switchboard:
    def __init__(self) -> None:
        self._calls: asyncio.Queue[tuple[bytes, asyncio.Future[bytes]]] = asyncio.Queue()
        self._open: asyncio.Future[bytes] | None = None

    async def call(self, request: bytes) -> bytes:
        self._calls.put_nowait((request, reply := asyncio.get_running_loop().create_future()))
        return await reply

    async def exchange(self, reply: bytes) -> bytes:
        """The next request, for the reply to the last."""
        if self._open is not None and not self._open.done():
            self._open.set_result(reply)
        request, self._open = await self._calls.get()
        return request


@dataclass(frozen=True)
class _Line:
    """It has the object's methods."""

    switchboard: Any

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_") or method == "switchboard":
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        result, error = cloudpickle.loads(_got(self.switchboard.call.remote(cloudpickle.dumps((method, arguments)))))
        if error is not None:
            raise error
        return result


@contextmanager
def line_to(host: object, on_interrupt: Callable[[BaseException], None]) -> Iterator[Any]:
    """What workers can call in the host's place. Its exceptions reach the caller, and those that end a program too."""
    switchboard: Any = ray.remote(_Switchboard).options(num_cpus=0, label_selector=beside_the_driver()).remote()

    def serve() -> None:
        reply = b""
        with suppress(ray.exceptions.RayError):
            while True:
                method, arguments = cloudpickle.loads(_got(switchboard.exchange.remote(reply)))
                try:
                    reply = cloudpickle.dumps((getattr(host, method)(*arguments), None))
                except Exception as error:
                    reply = cloudpickle.dumps((None, error))
                except BaseException as interrupt:
                    return on_interrupt(interrupt)

    threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
    try:
        yield _Line(switchboard)
    finally:
        ray.kill(switchboard)
