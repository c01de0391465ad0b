"""One engine of the pool, as it runs on a worker."""

import os
import threading
import traceback
from collections.abc import Sequence

from gclr.llm.backends import load_backend
from gclr.llm.requests import Reply, Request
from gclr.llm.spec import ModelSpec
from gclr.runtime.engine_log import packed_failure
from gclr.runtime.private import listen_on_the_nodes_address
from gclr.runtime.ray_cluster import WORKER_ENVIRONMENT, hide_gpus, use_all_cores

_LAST_WORDS_SECONDS = 0.5


class EngineReplica:
    def __init__(self, spec: ModelSpec) -> None:
        os.environ.update(WORKER_ENVIRONMENT)
        listen_on_the_nodes_address()
        if not spec.on_gpu:
            hide_gpus()
            use_all_cores()
        try:
            self._backend = load_backend(spec)
        except Exception as error:
            raise packed_failure(error, traceback.format_exc()) from None

    async def answer(self, requests: Sequence[Request]) -> list[Reply]:
        try:
            return await self._backend.answer(requests)
        except Exception as error:
            await self._exit_if_dead()
            raise packed_failure(error, traceback.format_exc()) from None

    async def check_health(self) -> None:
        await self._backend.check_health()

    async def _exit_if_dead(self) -> None:
        """A dead engine fails every call at once, so it would draw them all until its next health check."""
        try:
            await self._backend.check_health()
        except Exception:
            traceback.print_exc()
            threading.Timer(_LAST_WORDS_SECONDS, os._exit, [1]).start()

    def __del__(self) -> None:
        if hasattr(self, "_backend"):
            self._backend.close()
