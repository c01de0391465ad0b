"""The graph's own clusters: k-means centres in the coarse view. Any row belongs to its nearest."""

import numpy as np

from gclr.settings.method import Diffusion
from gclr.views.diffusion import diffuse
from gclr.views.hardware import one_blas_thread
from gclr.views.kmeans import kmeans
from gclr.views.linalg import unit_rows
from gclr.views.neighbours import nearest_neighbours, neighbour_count
from gclr.views.partitions import modularity_of
from gclr.views.views import GraphViews, Views

_RESTARTS = 16
_FITTED_ROWS, _FITTED_ROWS_PER_CLUSTER = 20_000, 50
_SHARPENING, _SHARPENING_NEIGHBOURS = Diffusion(0.2, 10), 60


def find_centres(views: GraphViews, count: int, seed: int) -> np.ndarray:
    return best_kmeans(views, sharpened(views, count), count, seed)


def sharpened(views: GraphViews, cluster_count: int) -> np.ndarray:
    """A sample of the nodes, drawn towards their nearest neighbours so that k-means follows dense regions."""
    rows = views.originals[: max(_FITTED_ROWS, _FITTED_ROWS_PER_CLUSTER * cluster_count)]
    rows = rows if len(rows) >= cluster_count else views.first(_FITTED_ROWS)
    points = views.coarse(cluster_count, rows)
    count = neighbour_count(len(points), max(1, min(_SHARPENING_NEIGHBOURS, len(points) // (2 * cluster_count))))
    return unit_rows(diffuse(points, nearest_neighbours(points, count), _SHARPENING))


@one_blas_thread()
def best_kmeans(views: GraphViews, points: np.ndarray, count: int, seed: int, restarts: int = _RESTARTS) -> np.ndarray:
    """The centres of the restart that is most compact and, as far as the links are trusted, cuts the fewest."""
    runs = [kmeans(points, count, int(state)) for state in np.random.SeedSequence(seed).generate_state(restarts)]
    spread = np.array([((points - centres[nearest]) ** 2).sum() for centres, nearest in runs])
    merit = -spread / (spread.std() + 1e-9)
    if views.link_weight:
        fit = np.array([modularity_of(nearest_centres(views, centres), views.blended) for centres, _ in runs])
        merit += views.link_weight * fit / (fit.std() + 1e-9)
    centres, nearest = runs[merit.argmax()]
    return centres[np.argsort(-np.bincount(nearest, minlength=count), kind="stable")]


def nearest_centres(views: Views, centres: np.ndarray) -> np.ndarray:
    from sklearn.metrics import pairwise_distances_argmin

    return pairwise_distances_argmin(views.coarse(centres.shape[1]), centres)


def closeness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[points, centres]: minus the squared distance, up to a constant for each point."""
    return 2 * points @ centres.T - (centres**2).sum(1)
