"""Mini-batches of a large graph: some nodes, and a random few of their neighbours, two links deep."""

import numpy as np
import scipy.sparse as sp

_FAN_OUT = 3
NODES_PER_ROOT = 1 + _FAN_OUT + _FAN_OUT**2


def with_surroundings(links: sp.csr_array, roots: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """The distinct `roots` in their order, then as many of their surroundings as make `size` nodes."""
    found = ring = roots
    for _ in range(2):
        degree = links.indptr[ring + 1] - links.indptr[ring]
        first, degree = (np.repeat(each[degree > 0], _FAN_OUT) for each in (links.indptr[ring], degree))
        ring = random.permutation(np.setdiff1d(links.indices[first + random.integers(degree)], found))
        found = np.concatenate([found, ring])
    return found[: max(size, len(roots))]
