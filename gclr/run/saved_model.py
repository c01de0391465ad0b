"""model.safetensors: the evidence model, and what `assign` and `split` need of the run's nodes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pydantic
import safetensors.numpy

from gclr.errors import GclrError, first_line
from gclr.evidence.model import Model
from gclr.io.storage import Location
from gclr.run.folder import FORMAT_VERSION
from gclr.views.features import FEATURE_COLUMNS, Features, Featuriser
from gclr.views.views import Viewer
from gclr.views.wording import Wording
from gclr.views.words import Words

MODEL = "model.safetensors"
_OUTLINE = "outline"  # JSON, in which each array is replaced by the name of its tensor


@dataclass(frozen=True)
class Space:
    """Where the run's nodes lie, how to put a new one there, and how to label it.

    The fields of this class, and of the classes inside it, are the stored format.
    """

    __pydantic_config__ = pydantic.ConfigDict(arbitrary_types_allowed=True)

    featuriser: Featuriser
    own: Features  # joined only
    points: np.ndarray  # the strongest columns of the diffused view
    over_links: dict[str, np.ndarray]
    viewer: Viewer | None = None  # None in format 1
    wording: Wording | None = None
    model: Model | None = None  # None in format 1, and where fine-tuned networks decided


def model_bytes(others: Mapping[str, np.ndarray], method: str, space: Space) -> bytes:
    tensors = dict(others)

    def outlined(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            tensors[name := f"space/{len(tensors)}"] = value
            return {"tensor": name}
        return (
            value.item()
            if isinstance(value, np.generic)
            else {each.name: getattr(value, each.name) for each in fields(value)}
        )

    outline = json.dumps(replace(space, points=space.points.astype(np.float16)), default=outlined)
    tensors[_OUTLINE] = np.frombuffer(outline.encode(), np.uint8)
    contiguous = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    return safetensors.numpy.save(contiguous, {"format_version": str(FORMAT_VERSION), "method": method})


def read_space(folder: Location) -> Space | None:
    """None for a run of gclr 0.1."""
    try:
        tensors = safetensors.numpy.load((folder / MODEL).read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise GclrError(f"Cannot read {folder / MODEL}: {first_line(error)}") from error
    if _OUTLINE not in tensors:
        return _of_format_1(tensors) if "nodes/features" in tensors else None
    outline = json.loads(
        tensors[_OUTLINE].tobytes(), object_hook=lambda each: tensors.get(each.get("tensor", ""), each)
    )
    space = pydantic.TypeAdapter(Space).validate_python(outline)
    return replace(space, points=space.points.astype(np.float32))


def _of_format_1(tensors: Mapping[str, np.ndarray]) -> Space:
    own = {name.removeprefix("featuriser/"): array for name, array in tensors.items()}
    words = Words(json.loads(own["words"].tobytes()), own["idf"]) if "words" in own else None
    features, axes = tensors["nodes/features"], own["axes"]
    if not features.any():  # a run on links alone
        features, axes = (np.zeros((len(each), FEATURE_COLUMNS), each.dtype) for each in (features, axes))
    featuriser = Featuriser(words, own["topics"], own["means"], own["centre"], axes, topic_half_weight_words=0)
    points = tensors["nodes/points"].astype(np.float32)
    return Space(featuriser, Features(features, {}, tensors["nodes/text_hashes"]), points, {})
