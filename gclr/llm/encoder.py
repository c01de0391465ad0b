"""Sentence embeddings, and their cache: each distinct text is encoded once, ever."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gclr.errors import GclrError, first_line
from gclr.io.caches import Cache, content_key
from gclr.io.progress import Progress
from gclr.llm.encoder_spec import EncoderSpec
from gclr.settings.method import METHOD
from gclr.views.excerpts import parts_of
from gclr.views.linalg import unit_rows

MAX_CHARACTERS = 8000  # far beyond what encoders read; spares tokenising whole books
_BYTES_PER_SHARE, _BYTES_PER_VECTOR = 2**28, 2000
_CHARACTERS_PER_BLOCK, _TEXTS_PER_BLOCK = 2**17, (256, 2048)

# Takes texts; yields batches of (their positions, their vectors) in any order.
EncodeStream = Callable[[EncoderSpec, Sequence[str]], Iterable[tuple[np.ndarray, np.ndarray]]]


class LocalEncoder:
    """An `EncodeStream` in this process, which loads its model when a text first needs it."""

    def __init__(self) -> None:
        self._loaded: dict[EncoderSpec, Any] = {}

    def __call__(self, spec: EncoderSpec, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in text_blocks(texts):
            yield np.array(block), self.encode(spec, texts[block.start : block.stop])

    def encode(self, spec: EncoderSpec, texts: Sequence[str]) -> np.ndarray:
        try:
            self._loaded[spec] = self._loaded.get(spec) or _load(spec)
            return self._loaded[spec].encode(texts)
        except Exception as error:  # a model's own code can raise anything
            raise GclrError(f"The encoder {spec.name} failed: {first_line(error)}") from error


def _load(spec: EncoderSpec) -> Any:
    if spec.is_quantised:
        from gclr.llm.int8_encoder import Int8Encoder

        return Int8Encoder(spec)
    from gclr.llm.torch_encoder import TorchEncoder

    return TorchEncoder(spec)


def text_blocks(texts: Sequence[str]) -> list[range]:
    """Short texts come in larger blocks, in which more of them have the same length and need no padding."""
    size = int(np.clip(_CHARACTERS_PER_BLOCK * len(texts) / max(sum(map(len, texts)), 1), *_TEXTS_PER_BLOCK))
    return [range(len(texts))[first : first + size] for first in range(0, len(texts), size)]


def embed(
    texts: Iterable[str], count: int, spec: EncoderSpec, stream: EncodeStream, cache: Cache, progress: Progress | None
) -> tuple[np.ndarray, int]:
    """A vector for each of `count` texts, and how many pieces had to be encoded. They are read a share at a time."""
    matrix, done, encoded = np.empty((0, 0), np.float32), 0, 0
    for share in _shares(_pieces(text, spec) for text in texts):
        openings = [piece for pieces in share for piece in pieces]
        keys = {text: content_key(spec.name, spec.revision, spec.dtype, text) for text in openings}
        vectors = cache.get(keys.values())
        for finer in ("float32", "bfloat16") if spec.is_quantised else ():  # as a GPU or an earlier gclr cached them
            own = {
                content_key(spec.name, spec.revision, finer, text): key
                for text, key in keys.items()
                if key not in vectors
            }
            vectors |= {own[key]: vector for key, vector in cache.get(own).items()}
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
