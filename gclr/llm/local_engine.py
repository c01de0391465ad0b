"""A model in this process. On one machine that needs no Ray, unless the back end is vLLM."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.llm.requests import Reply, Request
from gclr.llm.spec import ModelSpec
from gclr.views.hardware import free_gpu_memory

if TYPE_CHECKING:
    from gclr.llm.transformers_backend import TransformersBackend


class LocalEngine:
    """It stands where an engine pool would, and loads on the first call."""

    def __init__(self, spec: ModelSpec, progress: Progress) -> None:
        self._spec, self._progress = spec, progress
        self._backend: TransformersBackend | None = None
        self.prompts_per_call, self.loads = spec.prompts_per_call, 0

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        backend = self._backend = self._backend or self._load()
        for first in range(0, len(requests), self.prompts_per_call):
            try:
                replies = backend.answer_now(requests[first : first + self.prompts_per_call])
            except RuntimeError as error:
                raise GclrError(f"The engine for {self._spec.name} failed: {first_line(error)}") from error
            yield dict(enumerate(replies, first))

    def release(self) -> None:
        self._backend = None
        free_gpu_memory()

    def _load(self) -> "TransformersBackend":
        with self._progress.stage("load the model"):
            from gclr.llm.transformers_backend import TransformersBackend

            try:
                backend = TransformersBackend(self._spec)
            except Exception as error:  # a model's own code can raise anything
                raise GclrError(f"Cannot load the model {self._spec.name}: {first_line(error)}") from error
        self.loads += 1
        return backend
