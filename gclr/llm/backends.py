"""The back end that a model's specification names."""

from gclr.llm.requests import Backend
from gclr.llm.spec import ModelSpec


def load_backend(spec: ModelSpec) -> Backend:
    if spec.backend == "vllm":
        from gclr.llm.vllm_backend import VllmBackend

        return VllmBackend(spec)
    from gclr.llm.transformers_backend import TransformersBackend

    return TransformersBackend(spec)
