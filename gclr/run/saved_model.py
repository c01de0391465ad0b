"""model.safetensors: the evidence model, and what `assign` and `split` need of the run's nodes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy

from gclr.errors import GclrError, first_line
from gclr.evidence.model import Model
from gclr.io.tensors import OUTLINE, as_tensors, from_tensors, tensor_bytes
from gclr.run.folder import FORMAT_VERSION
from gclr.settings.locations import Location
from gclr.views.boilerplate import Boilerplate
from gclr.views.bridge import Minority
from gclr.views.features import FEATURE_COLUMNS, Features, Featuriser
from gclr.views.views import Viewer
from gclr.views.wording import Wording
from gclr.views.words import Words

MODEL = "model.safetensors"


@dataclass(frozen=True)
class Space:
    """Where the run's nodes lie, how to put a new one there, and how to label it.

    The fields of this class, and of the classes inside it, are the stored format.
    """

    featuriser: Featuriser
    own: Features | None  # joined only. This and the next two hold the vectors of a small run up to format 4
    points: np.ndarray | None  # the strongest columns of the diffused view
    over_links: dict[str, np.ndarray]
    viewer: Viewer | None = None  # None in format 1
    wording: Wording | None = None
    model: Model | None = None  # None in format 1, and where fine-tuned networks decided
    boilerplate: Boilerplate | None = None  # None where texts are read as they are, as up to format 3
    minority: Minority | None = None
    empty_class: int | None = None  # the number of the cluster of blank texts and non-answers
    numbers: list[int] | None = None  # of the model's classes, if those are not their places

    def vectors(self, nodes: np.ndarray) -> dict[str, np.ndarray]:
        assert self.own is not None
        columns = {"joined": self.own.joined, "text_hash": self.own.text_hashes, **self.over_links}
        columns["points"] = np.asarray(self.points, np.float16)
        return {name: values[nodes] for name, values in columns.items()}


def model_bytes(others: Mapping[str, np.ndarray], method: str, space: Space) -> bytes:
    return tensor_bytes({**others, **as_tensors(space)}, {"format_version": str(FORMAT_VERSION), "method": method})


def read_space(folder: Location) -> Space | None:
    """None for a run of gclr 0.1."""
    try:
        tensors = safetensors.numpy.load((folder / MODEL).read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise GclrError(f"Cannot read {folder / MODEL}: {first_line(error)}") from error
    if OUTLINE not in tensors:
        return _of_format_1(tensors) if "nodes/features" in tensors else None
    space = from_tensors(Space, tensors)
    if space.viewer is None or space.viewer.anchors.mean is not None:
        return space
    anchors = replace(space.viewer.anchors, mean=space.featuriser.mean_embedding)  # which format 4 did not keep there
    return replace(space, viewer=replace(space.viewer, anchors=anchors))


def _of_format_1(tensors: Mapping[str, np.ndarray]) -> Space:
    own = {name.removeprefix("featuriser/"): array for name, array in tensors.items()}
    words = Words(json.loads(own["words"].tobytes()), own["idf"]) if "words" in own else None
    features, axes = tensors["nodes/features"], own["axes"]
    if not features.any():  # a run on links alone
        features, axes = (np.zeros((len(each), FEATURE_COLUMNS), each.dtype) for each in (features, axes))
    featuriser = Featuriser(words, own["topics"], own["means"], own["centre"], axes, topic_half_weight_words=0)
    points = tensors["nodes/points"].astype(np.float32)
    return Space(featuriser, Features(features, {}, tensors["nodes/text_hashes"]), points, {})


def with_space(folder: Location, space: Space, method: str) -> bytes:
    """The run's file, with this in place of its own."""
    tensors = safetensors.numpy.load((folder / MODEL).read_bytes())
    return model_bytes({name: each for name, each in tensors.items() if not name.startswith("space/")}, method, space)
