"""The nodes' texts, kept on disk and fetched by row."""

import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

_IN_MEMORY_BYTES = 8 * 2**20


class Texts:
    """The file has no name, so it goes with the process, however that ends."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends, self._filled = array("q", [0]), bytearray()
        self.extend(texts)

    def __len__(self) -> int:
        return len(self._filled)

    def __iter__(self) -> Iterator[str]:
        return self.of(range(len(self)))

    def extend(self, texts: Iterable[str]) -> None:
        self._file.seek(self._ends[-1])
        for text in texts:
            self._ends.append(self._ends[-1] + self._file.write(text.encode()))
            self._filled.append(bool(text) and not text.isspace())

    def of(self, nodes: Iterable[int]) -> Iterator[str]:
        for node in nodes:
            self._file.seek(self._ends[node])
            yield self._file.read(self._ends[node + 1] - self._ends[node]).decode()

    def filled(self) -> np.ndarray:
        """The rows whose text is not blank."""
        return np.flatnonzero(np.frombuffer(bytes(self._filled), bool))
