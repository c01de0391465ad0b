"""How far the links can be trusted, from how groups made by text and groups made by links compare. No labels."""

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import normalized_mutual_info_score

from gclr.graph.kmeans import kmeans
from gclr.graph.linalg import unit_rows

_PROBE_SIZES = (5, 8, 12, 20)  # several, so that the weight does not depend on the number of clusters
_PROBE_COLUMNS = 32


def link_weight(links: sp.csr_array, by_text: np.ndarray, by_links: np.ndarray) -> float:
    """From 0 to 1, given the features as diffused over similar texts and as diffused over the links."""
    probes, points = [], [unit_rows(view[:, :_PROBE_COLUMNS]) for view in (by_text, by_links)]
    for size in _PROBE_SIZES:
        count = max(2, min(size, len(by_text) // 10))
        groups = [kmeans(each, count, seed=size)[1] for each in points]
        probes.append([*(homophily(group, links) for group in groups), normalized_mutual_info_score(*groups)])
    text_fit, link_fit, agreement = np.mean(probes, axis=0)
    # Links that ignore the text, or that cut right across it, are about something else: sites, authors, menus.
    related = ramp(text_fit, 0.02, 0.1) * ramp(agreement, 0.12, 0.3)
    # Where following the links barely fits them better, they have no groups of their own and only blur the text's.
    gain = link_fit - text_fit
    of_the_rest, of_the_fit = gain / max(1 - text_fit, 1e-6), gain / max(link_fit, 1e-6)
    return related * max(ramp(of_the_rest, 0.17, 0.33), ramp(of_the_fit, 0.3, 0.5), ramp(text_fit, 0.5, 0.7))


def homophily(groups: np.ndarray, links: sp.csr_array) -> float:
    """The share of links that stay in a group, scaled so that chance is 0 and all is 1."""
    own, other = np.repeat(groups, np.diff(links.indptr)), groups[links.indices]
    total = links.data.sum(dtype=np.float64)
    chance = ((np.bincount(own, links.data) / total) ** 2).sum()
    return (
        float((links.data[own == other].sum(dtype=np.float64) / total - chance) / (1 - chance)) if chance < 1 else 0.0
    )


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and an S-curve between."""
    position = float(np.clip((value - low) / (high - low), 0, 1))
    return position**2 * (3 - 2 * position)
