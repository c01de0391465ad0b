"""What the algorithms see of a graph: its features, as written and as spread over the trusted links."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gclr.errors import GclrError
from gclr.graph.diffusion import diffuse, nearest_neighbours
from gclr.graph.linalg import principal_components, unit_rows
from gclr.graph.link_weight import link_weight
from gclr.graph.words import Words, topic_directions

_TOPIC_COLUMNS = 128
_FEATURE_COLUMNS = 160
_SIMILAR_TEXTS = 10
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


def node_features(words: Words | None, vectors: np.ndarray | None) -> np.ndarray:
    """Word topics and embeddings side by side, with equal weight. All zero if nothing tells the nodes apart."""
    blocks = [] if vectors is None else [vectors]
    if words is not None:
        blocks.append(words.tfidf @ topic_directions(words, _TOPIC_COLUMNS))
    return unit_rows(principal_components(np.hstack([_standardise(block) for block in blocks]), _FEATURE_COLUMNS))


def build_views(links: sp.csr_array, features: np.ndarray, weight: float | None = None) -> Views:
    """`weight` is measured unless it is given."""
    if not features.any():
        if links.nnz == 0:
            raise GclrError("There is nothing to group by: no links, and texts that do not tell the nodes apart.")
        # Diffused noise is a spectral embedding of the links.
        features = unit_rows(np.random.default_rng(0).standard_normal((len(features), _FEATURE_COLUMNS)))
        weight = 1.0
    similar = nearest_neighbours(features, neighbour_count(len(features), _SIMILAR_TEXTS))

    @functools.cache
    def spread(link_share: float) -> np.ndarray:
        diffused = diffuse(features, _blend(links, similar, link_share), restart=0.06, steps=30)
        return unit_rows(principal_components(unit_rows(diffused), _FEATURE_COLUMNS))

    if links.nnz == 0:
        return Views(features, links, 0.0, similar, spread(0.0), spread(0.0))
    by_links = spread(1.0) if weight != 0 else spread(0.0)
    if weight is None:
        weight = round(link_weight(links, spread(0.0), by_links), 2)
    return Views(features, links, weight, _blend(links, similar, weight), spread(weight), by_links)


def neighbour_count(node_count: int, wanted: int) -> int:
    """In a small graph, that many neighbours would reach across clusters."""
    return max(1, min(wanted, node_count // 15))


def _standardise(block: np.ndarray) -> np.ndarray:
    points = unit_rows(block)
    centred = points - points.mean(0, dtype=np.float64)
    return unit_rows(np.where(np.linalg.norm(centred, axis=1, keepdims=True) > 1e-4, centred, 0))


def _blend(links: sp.csr_array, similar: sp.csr_array, weight: float) -> sp.csr_array:
    if weight == 0:
        return similar
    similar_weight = _TETHER + (1 - weight) * links.nnz / max(similar.nnz, 1)
    return sp.csr_array(weight * links + similar_weight * similar, dtype=np.float32)
