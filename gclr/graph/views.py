"""What the algorithms see of a graph: its features, as written and as spread over the trusted links."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gclr.errors import GclrError
from gclr.graph.diffusion import diffuse, nearest_neighbours, search_cells
from gclr.graph.features import FEATURE_COLUMNS
from gclr.graph.linalg import principal_axes, project, row_blocks, unit_rows
from gclr.graph.link_weight import link_weight

COVER_COLUMNS = 32
_SIMILAR_TEXTS = 10
_RESTART, _STEPS = 0.06, 30
_TETHER = 0.03  # even beside fully trusted links, similar texts keep unlinked nodes attached


@dataclass(frozen=True)
class Views:
    """The matrices are [nodes, columns]: principal components, strongest first, with unit rows."""

    features: np.ndarray
    links: sp.csr_array  # as given
    link_weight: float
    blended: sp.csr_array  # the links and the pairs of similar texts, mixed by `link_weight`
    diffused: np.ndarray  # the features spread over `blended`
    by_links: np.ndarray  # the features spread over the links, trusted or not: answers may yet vouch for them

    def coarse(self, class_count: int) -> np.ndarray:
        """The few strongest columns of `diffused`, in which distances still mean something."""
        return unit_rows(self.diffused[:, : max(COVER_COLUMNS, class_count)])

    def of_rows(self, rows: np.ndarray) -> "Views":
        """These nodes alone, without their links."""
        none = sp.csr_array((len(rows), len(rows)), dtype=np.float32)
        return Views(self.features[rows], none, self.link_weight, none, self.diffused[rows], self.by_links[rows])


def build_views(links: sp.csr_array, features: np.ndarray, weight: float | None = None) -> Views:
    """`weight` is measured unless it is given."""
    if not features.any():
        if links.nnz == 0:
            raise GclrError("There is nothing to group by: no links, and texts that do not tell the nodes apart.")
        # Diffused noise is a spectral embedding of the links.
        features = unit_rows(np.random.default_rng(0).standard_normal((len(features), FEATURE_COLUMNS)))
        weight = 1.0
    cells = search_cells(features)
    similar = nearest_neighbours(features, neighbour_count(len(features), _SIMILAR_TEXTS), cells)

    @functools.cache
    def spread(link_share: float) -> np.ndarray:
        if link_share == 0:  # no pair of similar texts leaves its cell, and a cell fits the processor's cache
            diffused = np.empty_like(features)
            for cell in cells:
                diffused[cell] = diffuse(features[cell], similar[cell][:, cell], _RESTART, _STEPS)
        else:
            diffused = diffuse(features, _blend(links, similar, link_share), _RESTART, _STEPS)
        for block in row_blocks(*diffused.shape):
            diffused[block] = unit_rows(diffused[block])
        return project(diffused, *principal_axes(diffused, FEATURE_COLUMNS))

    if links.nnz == 0:
        return Views(features, links, 0.0, similar, spread(0.0), spread(0.0))
    by_links = spread(1.0) if weight != 0 else spread(0.0)
    if weight is None:
        weight = round(link_weight(links, spread(0.0), by_links), 2)
    diffused = spread(weight)
    spread.cache_clear()
    return Views(features, links, weight, _blend(links, similar, weight), diffused, by_links)


def neighbour_count(node_count: int, wanted: int) -> int:
    """In a small graph, that many neighbours would reach across clusters."""
    return max(1, min(wanted, node_count // 15))


def _blend(links: sp.csr_array, similar: sp.csr_array, weight: float) -> sp.csr_array:
    if weight == 0:
        return similar
    similar_weight = _TETHER + (1 - weight) * links.nnz / max(similar.nnz, 1)
    return sp.csr_array(weight * links + similar_weight * similar, dtype=np.float32)
