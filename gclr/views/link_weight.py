"""How far the links tell of topics, estimated from how alike texts are one and two links apart. No labels."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigvalsh

from gclr.settings.method import METHOD
from gclr.views.linalg import row_sample, unit_rows

_DIRECTIONS = 16
_CENTRES, _MOST_LINK_ENDS = 20_000, 400_000


def link_weight(links: sp.csr_array, degree: np.ndarray, features: np.ndarray) -> float:
    """From 0 to 1. `links` may be a sample, and `degree` is the weight of all links of each node.

    Let a text show its topic with reliability ρ, and a link keep the topic with chance h. Texts then correlate by ρh
    one link apart and by ρh² two links apart, which gives both numbers (Heise's quasi-simplex model). The weight
    grows with the odds of h over the odds of ρ.
    """
    lowest, highest = _direction_correlations(links, degree, features)
    # Links that ignore the text tell nothing. Those that seek out unlike texts follow roles, as on a web site.
    if highest < METHOD.least_link_correlation or lowest < -METHOD.least_link_correlation:
        return 0.0
    one, two = hop_correlations(links, features)
    if two is None or two >= one:  # pairs or cliques: no path is long enough to lose the topic
        return float(one > 0)
    if one <= 0 or two <= 0:
        return 0.0
    homophily, reliability = two / one, min(one**2 / two, 1)
    odds = homophily * (1 - reliability) / ((1 - homophily) * reliability)
    return min(odds / METHOD.link_odds_for_full_weight, 1.0) ** 2


def hop_correlations(links: sp.csr_array, features: np.ndarray) -> tuple[float, float | None]:
    """Between a node and a neighbour, and between two different neighbours of a node, if any has two."""
    degree = np.diff(links.indptr)
    centres = np.flatnonzero(degree >= min(2, degree.max()))
    centres = centres[row_sample(len(centres), _CENTRES)]
    steps = links[centres]
    steps.data /= steps.sum(1).repeat(degree[centres])
    around = (steps @ features).astype(np.float64)
    lengths, mean = np.einsum("ij,ij->i", features, features), around.mean(0)
    variance = max(np.mean(steps @ lengths) - mean @ mean, 1e-9)
    one = float(((features[centres] - mean) * (around - mean)).sum(1).mean() / variance)
    if degree.max() < 2:
        return one, None
    twice = steps.power(2)  # the chance of drawing the same neighbour both times
    return one, float(
        (((around**2).sum(1) - twice @ lengths).sum() / (1 - twice.sum(1)).sum() - mean @ mean) / variance
    )


def _direction_correlations(links: sp.csr_array, degree: np.ndarray, features: np.ndarray) -> tuple[float, float]:
    """The lowest and highest correlation across links of any direction of the texts, less what chance gives."""
    ends = row_sample(links.nnz, _MOST_LINK_ENDS)
    own, other = np.searchsorted(links.indptr, ends, "right") - 1, links.indices[ends]
    weights = links.data[ends] / np.sqrt(degree[own] * degree[other])  # so that hubs do not decide
    weights = (weights / weights.sum())[:, None]
    independent_ends = 1 / (weights**2).sum()
    count = int(np.clip(independent_ends // 100, 2, _DIRECTIONS))
    first, second = (unit_rows(features[nodes, :count]).astype(np.float64) for nodes in (own, other))
    first, second = (each - (weights * first).sum(0) for each in (first, second))
    across, within = (weights * first).T @ second, (weights * first).T @ first
    correlations = eigvalsh((across + across.T) / 2, within + 1e-6 * np.eye(len(within)))
    by_chance = 2 * np.sqrt(count / independent_ends)  # the edge of Wigner's semicircle
    return float(correlations[0] + by_chance), float(correlations[-1] - by_chance)
