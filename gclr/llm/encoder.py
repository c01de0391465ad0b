"""Sentence embeddings, and their cache: each distinct text is encoded once, ever."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gclr.errors import GclrError, first_line
from gclr.io.caches import Cache, content_key
from gclr.io.progress import Progress
from gclr.llm.hub import resolve_model
from gclr.settings.method import METHOD
from gclr.views.excerpts import parts_of
from gclr.views.hardware import best_device, fast_dtype
from gclr.views.linalg import unit_rows

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_CHARACTERS = 8000  # far beyond what encoders read; spares tokenising whole books
# These families were trained with a word for the task before each text, and their files do not say so.
_PREFIXES = {r"\be5-(small|base|large)(?!.*instruct)": "query: ", "nomic-embed-text|modernbert-embed": "clustering: "}
_BYTES_PER_SHARE, _BYTES_PER_VECTOR = 2**28, 2000
_CHARACTERS_PER_BLOCK, _TEXTS_PER_BLOCK = 2**17, (256, 2048)
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 768, 16_384  # on a CPU, a larger batch outgrows its caches and is slower


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    revision: str
    dtype: str
    prefix: str = ""  # before every text
    piece_bytes: int = 0  # a longer text is the mean of some pieces; with 0, as up to format 3, only its opening


def resolve_encoder(name: str, on_gpu: bool) -> EncoderSpec:
    if "/" not in name and not Path(name).is_dir():
        name = f"sentence-transformers/{name}"  # as that library reads a bare name
    import torch

    # A driver without a GPU cannot ask its workers' GPUs what they support. One that lacks bfloat16 uses float32.
    dtype = "bfloat16" if _has_bfloat16() or (on_gpu and not torch.cuda.is_available()) else "float32"
    prefix = next((prefix for family, prefix in _PREFIXES.items() if re.search(family, Path(name).name.lower())), "")
    piece_bytes = METHOD.piece_bytes // (2 if name == MULTILINGUAL_ENCODER else 1)  # it reads half as many tokens
    return EncoderSpec(*resolve_model(name, "encoder"), dtype, prefix, piece_bytes)


def _has_bfloat16() -> bool:
    """float16 is never used: some encoders overflow in it."""
    import torch

    return fast_dtype(best_device()) == torch.bfloat16


# Takes texts; yields batches of (their positions, their vectors) in any order.
EncodeStream = Callable[[EncoderSpec, Sequence[str]], Iterable[tuple[np.ndarray, np.ndarray]]]


class SentenceEncoder:
    def __init__(self, spec: EncoderSpec) -> None:
        import torch
        from sentence_transformers import SentenceTransformer
        from transformers import logging

        logging.disable_progress_bar()
        self._model = SentenceTransformer(
            spec.name,
            revision=None if Path(spec.name).is_dir() else spec.revision,
            device=str(best_device()),
            model_kwargs={"dtype": getattr(torch, spec.dtype) if _has_bfloat16() else torch.float32},
        )

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The library would batch by characters, which leaves a third of a batch of titles as padding."""
        import torch

        model = self._model
        lengths = np.minimum(
            [len(model.tokenizer.encode(text, verbose=False)) for text in texts], model.max_seq_length or np.inf
        )
        batches = _batches(lengths, _CPU_BATCH_TOKENS if model.device.type == "cpu" else _GPU_BATCH_TOKENS)
        vectors = [
            model.encode(
                [texts[at] for at in batch], batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
            )
            for batch in batches
        ]
        return torch.cat(vectors).float().cpu().numpy()[np.argsort(np.concatenate(batches))]


class LocalEncoder:
    """An `EncodeStream` in this process, which loads its model when a text first needs it."""

    def __init__(self) -> None:
        self._loaded: dict[EncoderSpec, SentenceEncoder] = {}

    def __call__(self, spec: EncoderSpec, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in text_blocks(texts):
            yield np.array(block), self.encode(spec, texts[block.start : block.stop])

    def encode(self, spec: EncoderSpec, texts: Sequence[str]) -> np.ndarray:
        try:
            self._loaded[spec] = self._loaded.get(spec) or SentenceEncoder(spec)
            return self._loaded[spec].encode(texts)
        except Exception as error:  # a model's own code can raise anything
            raise GclrError(f"The encoder {spec.name} failed: {first_line(error)}") from error


def text_blocks(texts: Sequence[str]) -> list[range]:
    """Short texts come in larger blocks, in which more of them have the same length and need no padding."""
    size = int(np.clip(_CHARACTERS_PER_BLOCK * len(texts) / max(sum(map(len, texts)), 1), *_TEXTS_PER_BLOCK))
    return [range(len(texts))[first : first + size] for first in range(0, len(texts), size)]


def _batches(lengths: np.ndarray, most_tokens: int) -> list[np.ndarray]:
    """Positions of like length, longest first."""
    waiting, batches = np.argsort(-lengths, kind="stable"), []
    while len(waiting):
        batch, waiting = np.split(waiting, [max(1, int(most_tokens // max(lengths[waiting[0]], 1)))])
        batches.append(batch)
    return batches


def embed(
    texts: Iterable[str], count: int, spec: EncoderSpec, stream: EncodeStream, cache: Cache, progress: Progress | None
) -> tuple[np.ndarray, int]:
    """A vector for each of `count` texts, and how many pieces had to be encoded. They are read a share at a time."""
    matrix, done, encoded = np.empty((0, 0), np.float32), 0, 0
    for share in _shares(_pieces(text, spec) for text in texts):
        openings = [piece for pieces in share for piece in pieces]
        keys = {text: content_key(spec.name, spec.revision, spec.dtype, text) for text in openings}
        vectors = cache.get(keys.values())
        # A fixed order makes the batches, and so the rounding, the same in every run; by length, it also saves padding.
        missing = sorted((text for text, key in keys.items() if key not in vectors), key=lambda text: (len(text), text))
        for positions, batch in stream(spec, missing) if missing else ():
            if not np.isfinite(batch).all():
                raise GclrError(f"The encoder {spec.name} gave numbers that are not finite; choose another --encoder.")
            new = {
                keys[missing[at]]: row.astype(np.float32).tobytes() for at, row in zip(positions, batch, strict=True)
            }
            cache.put(new)
            vectors.update(new)
            if progress:
                progress.update(done + len(share) * len(vectors) // len(keys), count, "texts")
        rows = np.stack([np.frombuffer(vectors[keys[text]], np.float32) for text in openings])
        sizes = np.array(list(map(len, share)))
        is_piece = (sizes > 1).repeat(sizes)
        rows[is_piece] = unit_rows(rows[is_piece])
        rows = np.add.reduceat(rows, sizes.cumsum() - sizes)
        matrix = matrix if done else np.empty((count, rows.shape[1]), np.float32)
        matrix[done : done + len(rows)] = rows
        done, encoded = done + len(rows), encoded + len(missing)
    return matrix, encoded


def _pieces(text: str, spec: EncoderSpec) -> list[str]:
    """The first is the text's own opening, of which the encoder reads what it can."""
    size = len(text.encode())
    count = min(-(-size // spec.piece_bytes), METHOD.most_pieces) if spec.piece_bytes else 1
    later = parts_of(text, count, spec.piece_bytes * len(text) // size)[1:] if count > 1 else []
    return [spec.prefix + piece for piece in (text[:MAX_CHARACTERS], *later)]


def _shares(texts: Iterable[list[str]]) -> Iterator[list[list[str]]]:
    share: list[list[str]] = []
    size = 0
    for pieces in texts:
        if size >= _BYTES_PER_SHARE:
            yield share
            share, size = [], 0
        share.append(pieces)
        size += sum(map(len, pieces)) + _BYTES_PER_VECTOR * len(pieces)
    yield share
