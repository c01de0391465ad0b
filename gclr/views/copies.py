"""Near-duplicates, such as reposts. Only the first of each has a say in what the groups are."""

from collections.abc import Callable, Sequence

import numpy as np

from gclr.io.shards import node_blocks
from gclr.settings.method import METHOD

_COMPARED_CHARACTERS = 2000


def are_copies(features: np.ndarray, texts_of: Callable[[np.ndarray], Sequence[str]]) -> np.ndarray:
    """Whether each row is nearly the same as an earlier one. The features propose that one, and the words decide."""
    is_copy = np.full(len(features), False)
    for block in node_blocks(len(features)):
        cosines = features[block] @ features[: block.stop].T
        cosines[:, block] = np.tril(cosines[:, block], -1)
        rows = np.flatnonzero(cosines.max(1, initial=0) >= METHOD.copy_cosine)
        if len(rows):
            pairs = zip(texts_of(block.start + rows), texts_of(cosines[rows].argmax(1)), strict=True)
            is_copy[block.start + rows] = [_overlap(*pair) >= METHOD.copy_overlap for pair in pairs]
    return is_copy


def _overlap(*texts: str) -> float:
    """Dice's coefficient of their runs of six bytes, which serves any script."""
    first, second = (
        {encoded[at : at + 6] for at in range(len(encoded) - 5)}
        for encoded in (text[:_COMPARED_CHARACTERS].casefold().encode() for text in texts)
    )
    return 2 * len(first & second) / max(len(first) + len(second), 1)
