"""Places in the plane that keep near nodes near: neighbours pull, and random nodes push, as in UMAP."""

import numpy as np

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
    place = 3 * (start[:, 0] + 1j * start[:, -1]) / max(start.std(), 1e-6) + random.normal(0, 0.1, 2 * count).view(
        complex
    )
    own, near = nearest_neighbours(points, neighbour_count(count, _NEIGHBOURS)).nonzero()
    degree = np.bincount(own, minlength=count).clip(1)
    for rate in np.linspace(2, 0, _STEPS, endpoint=False):
        towards, away = place[near] - place[own], place[own] - place[random.integers(count, size=len(own))]
        reach, gap = towards.real**2 + towards.imag**2, away.real**2 + away.imag**2
        force = towards * reach / ((_ROOM + reach) * (1 + reach)) + _PUSH * away / ((0.1 + gap) * (1 + gap))
        place += rate * (np.bincount(own, force.real, count) + 1j * np.bincount(own, force.imag, count)) / degree
    plane = np.stack([place.real, place.imag], axis=1)
    return (plane - plane.min(0)) / np.ptp(plane, axis=0).clip(1e-6)
