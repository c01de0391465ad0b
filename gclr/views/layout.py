"""Places in the plane that keep near nodes near: neighbours pull, and random nodes push, as in UMAP."""

import numpy as np
import scipy.sparse as sp

from gclr.views.linalg import principal_axes
from gclr.views.neighbours import nearest_neighbours, neighbour_count

_NEIGHBOURS, _STEPS = 25, 150
_PUSH = 6.0
_ROOM = 0.6  # neighbours that are nearer than this pull little, so that they stay apart enough to point at


def layout(points: np.ndarray) -> np.ndarray:
    """[nodes, 2], within the unit square."""
    random, count = np.random.default_rng(0), len(points)
    centre, axes = principal_axes(points, 2)
    start = (points - centre) @ axes
    place = 3 * (start[:, 0] + 1j * start[:, -1]) / max(start.std(), 1e-6)
    place = (place + random.normal(0, 0.1, 2 * count).view(complex)).astype(np.complex64)
    links = nearest_neighbours(points, neighbour_count(count, _NEIGHBOURS))
    near, degree = links.indices.astype(np.intp), np.diff(links.indptr)
    means = sp.csr_array(
        (1 / degree.repeat(degree).astype(np.float32), np.arange(len(near)), links.indptr), (count, len(near))
    )
    for rate in np.linspace(2, 0, _STEPS, endpoint=False):
        here = place.repeat(degree)
        towards, away = place[near] - here, here - place[random.integers(count, size=len(here))]
        reach, gap = towards.real**2 + towards.imag**2, away.real**2 + away.imag**2
        force = towards * (reach / ((_ROOM + reach) * (1 + reach))) + away * (_PUSH / ((0.1 + gap) * (1 + gap)))
        place += rate * (means @ force)
    plane = np.stack([place.real, place.imag], axis=1).astype(float)
    return (plane - plane.min(0)) / np.ptp(plane, axis=0).clip(1e-6)
