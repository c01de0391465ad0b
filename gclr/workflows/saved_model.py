"""model.safetensors: a command's own weights, and what `assign` and `split` need of every run."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from gclr.errors import GclrError, first_line
from gclr.graph.features import Featuriser
from gclr.runs import FORMAT_VERSION
from gclr.storage import Location

MODEL = "model.safetensors"


@dataclass(frozen=True)
class Space:
    """Where the run's nodes lie, and how to put a new one there."""

    featuriser: Featuriser
    features: np.ndarray  # of each node's own text
    points: np.ndarray  # the strongest of those features, spread over the graph
    text_hashes: np.ndarray


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter((zlib.crc32(text.encode()) for text in texts), np.uint32)


def model_bytes(own: Mapping[str, np.ndarray], method: str, space: Space) -> bytes:
    tensors = {f"featuriser/{name}": array for name, array in space.featuriser.tensors().items()}
    tensors |= {"nodes/features": space.features.astype(np.float16), "nodes/points": space.points.astype(np.float16)}
    tensors |= {"nodes/text_hashes": space.text_hashes, **own}
    contiguous = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    return safetensors.numpy.save(contiguous, {"format_version": str(FORMAT_VERSION), "method": method})


def read_space(folder: Location) -> Space | None:
    """None for a run of gclr 0.1."""
    try:
        tensors = safetensors.numpy.load((folder / MODEL).read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise GclrError(f"Cannot read {folder / MODEL}: {first_line(error)}") from error
    if "nodes/features" not in tensors:
        return None
    own = {name.removeprefix("featuriser/"): array for name, array in tensors.items() if name.startswith("featuriser/")}
    features, points = tensors["nodes/features"], tensors["nodes/points"].astype(np.float32)
    return Space(Featuriser.from_tensors(own), features, points, tensors["nodes/text_hashes"])
