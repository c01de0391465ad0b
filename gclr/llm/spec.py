"""Everything that decides what a model answers, settled without loading it."""

import importlib.util
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from gclr.errors import GclrError
from gclr.llm.hub import resolve_model
from gclr.settings import ModelSettings
from gclr.views.hardware import best_device, fast_dtype

DEFAULT_CPU_MODEL = "ibm-granite/granite-4.0-350m"
DEFAULT_GPU_MODEL = "Qwen/Qwen3-8B"


@dataclass(frozen=True)
class ModelSpec:
    name: str
    revision: str  # of an endpoint, its URL
    backend: Literal["transformers", "vllm", "endpoint", "batch"]
    dtype: str
    context_tokens: int
    on_gpu: bool = False
    tensor_parallel: int = 1
    pipeline_parallel: int = 1
    version: str | None = None  # the user's, of weights that change under one name
    request_fields: str | None = None  # as JSON
    gpu_memory: float | None = None  # vLLM's share

    @property
    def identity(self) -> dict[str, Any]:
        """What keeps cached answers apart. A field that is unset is left out, so that adding one loses no cache."""
        return {name: value for name, value in asdict(self).items() if value is not None and name != "gpu_memory"}

    @property
    def is_hosted(self) -> bool:
        return self.backend in ("endpoint", "batch")

    @property
    def hub_revision(self) -> str | None:
        return None if Path(self.name).is_dir() else self.revision

    @property
    def is_weak(self) -> bool:
        """Known to answer worse than a codebook's wording or the starting clusters usually do."""
        return self.name in (DEFAULT_CPU_MODEL, "HuggingFaceTB/SmolLM2-360M-Instruct")

    @property
    def prompts_per_call(self) -> int:
        return 64 if self.on_gpu else 16

    @property
    def shards(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel


def hosted_spec(settings: ModelSettings) -> ModelSpec:
    assert settings.model
    return ModelSpec(
        settings.model,
        (settings.endpoint or "").rstrip("/"),
        "endpoint" if settings.endpoint else "batch",
        "auto",
        settings.context_tokens,
        version=settings.model_version,
        request_fields=json.dumps(settings.request_fields, sort_keys=True) if settings.request_fields else None,
    )


def resolve_spec(settings: ModelSettings, on_gpu: bool) -> ModelSpec:
    has_vllm = importlib.util.find_spec("vllm") is not None
    backend = settings.backend or ("vllm" if on_gpu and has_vllm else "transformers")
    if backend == "vllm" and not has_vllm:
        raise GclrError(
            "The vllm back end is not installed. In the checkout, run: pip install -c constraints.txt '.[vllm]'"
        )
    if settings.tensor_parallel * settings.pipeline_parallel > 1 and not (on_gpu and backend == "vllm"):
        raise GclrError("tensor_parallel and pipeline_parallel need GPUs and the vllm back end.")
    name, revision = resolve_model(settings.model or (DEFAULT_GPU_MODEL if on_gpu else DEFAULT_CPU_MODEL), "model")
    dtype = settings.dtype or ("auto" if on_gpu else str(fast_dtype(best_device())).removeprefix("torch."))
    return ModelSpec(
        name,
        revision,
        backend,
        dtype,
        settings.context_tokens,
        on_gpu,
        settings.tensor_parallel,
        settings.pipeline_parallel,
        settings.model_version,
        gpu_memory=settings.gpu_memory if on_gpu else None,
    )
