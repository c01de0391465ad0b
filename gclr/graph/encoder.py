"""Sentence embeddings, and their cache: each distinct text is encoded once, ever."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from gclr.hardware import best_device, fast_dtype
from gclr.hub import resolve_model
from gclr.progress import Progress
from gclr.store import Store, content_key

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MAX_CHARACTERS = 8000  # far beyond what encoders read; spares tokenising whole books


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    revision: str
    dtype: str


def resolve_encoder(name: str | None, on_gpu: bool) -> EncoderSpec:
    name = name or DEFAULT_ENCODER
    if "/" not in name and not Path(name).is_dir():
        name = f"sentence-transformers/{name}"  # as that library reads a bare name
    # A driver without a GPU cannot ask its workers' GPUs what they support; all of them have float16.
    remote_gpu = on_gpu and not torch.cuda.is_available()
    dtype = torch.float16 if remote_gpu else fast_dtype(best_device())
    return EncoderSpec(*resolve_model(name, "encoder"), str(dtype).removeprefix("torch."))


# Takes texts; yields batches of (their positions, their vectors) in any order.
EncodeStream = Callable[[EncoderSpec, Sequence[str]], Iterable[tuple[np.ndarray, np.ndarray]]]


class SentenceEncoder:
    def __init__(self, spec: EncoderSpec) -> None:
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(
            spec.name,
            revision=None if Path(spec.name).is_dir() else spec.revision,
            device=str(best_device()),
            model_kwargs={"dtype": getattr(torch, spec.dtype)},
        )

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return self._model.encode(list(texts), convert_to_tensor=True, show_progress_bar=False).float().cpu().numpy()


def embed(
    texts: Sequence[str], spec: EncoderSpec, stream: EncodeStream, cache: Store, progress: Progress
) -> tuple[np.ndarray, int]:
    """A vector for each text, and how many had to be encoded."""
    openings = [text[:MAX_CHARACTERS] for text in texts]
    keys = {text: content_key(spec.name, spec.revision, spec.dtype, text) for text in openings}
    vectors = cache.get(keys.values())
    # A fixed order makes the batches, and so the rounding, the same in every run; by length, it also saves padding.
    missing = sorted((text for text, key in keys.items() if key not in vectors), key=lambda text: (len(text), text))
    done = 0
    for positions, batch in stream(spec, missing) if missing else ():
        new = {keys[missing[at]]: row.astype(np.float32).tobytes() for at, row in zip(positions, batch, strict=True)}
        cache.put(new)
        vectors.update(new)
        done += len(new)
        progress.update(done, len(missing), "texts")
    return np.stack([np.frombuffer(vectors[keys[text]], np.float32) for text in openings]), len(missing)
