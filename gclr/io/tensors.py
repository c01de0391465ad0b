"""Nested dataclasses of arrays as safetensors, which unlike a pickle can run no code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

import numpy as np
import pydantic
import safetensors.numpy

OUTLINE = "outline"  # JSON, in which each array is replaced by the name of its tensor
Value = TypeVar("Value")


@dataclass(frozen=True)
class _Typed(Generic[Value]):
    __pydantic_config__ = pydantic.ConfigDict(arbitrary_types_allowed=True)
    value: Value


def as_tensors(value: Any) -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}

    def outlined(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            tensors[name := f"space/{len(tensors)}"] = part
            return {"tensor": name}
        if isinstance(part, np.generic):
            return part.item()
        return {each.name: getattr(part, each.name) for each in fields(part)}

    outline = json.dumps(value, default=outlined)
    return tensors | {OUTLINE: np.frombuffer(outline.encode(), np.uint8)}


def from_tensors(kind: type[Value], tensors: Mapping[str, np.ndarray]) -> Value:
    outline = json.loads(tensors[OUTLINE].tobytes(), object_hook=lambda each: tensors.get(each.get("tensor", ""), each))
    return pydantic.TypeAdapter(_Typed[kind]).validate_python({"value": outline}).value  # type: ignore[valid-type]


def tensor_bytes(tensors: Mapping[str, np.ndarray], facts: dict[str, str] | None = None) -> bytes:
    return safetensors.numpy.save({name: np.require(each, requirements="C") for name, each in tensors.items()}, facts)
