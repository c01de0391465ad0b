"""The six scores of the GCLR paper (appendix G), as fractions. They need only counts, which shards can add up."""

import numpy as np
import scipy
import scipy.sparse as sp
from scipy.special import entr

from gclr.views.partitions import conductance, modularity

LABEL_METRICS = ("accuracy", "nmi", "ari", "f1")
LINK_METRICS = ("conductance", "modularity")


def all_scores(counts: np.ndarray, between: np.ndarray) -> dict[str, float | None]:
    """From [classes, clusters] of the labelled nodes, and the links between clusters. None where those are missing."""
    scores: dict[str, float | None] = dict.fromkeys(LABEL_METRICS + LINK_METRICS)
    if counts.any():
        scores |= label_scores(counts)
    if between.any():
        scores |= {"conductance": conductance(between), "modularity": modularity(between)}
    return scores


def contingency(first: np.ndarray, second: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """How often each pair of values occurs."""
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (first, second))
    shape = (rows.max(initial=0) + 1, columns.max(initial=0) + 1)
    return sp.coo_array((np.ones(len(rows)) if counts is None else counts, (rows, columns)), shape).toarray()


def label_scores(counts: np.ndarray) -> dict[str, float]:
    """Accuracy and macro-F1 match clusters to classes one to one; a class without a cluster has F1 0."""
    counts = counts[counts.any(1)][:, counts.any(0)].astype(np.float64)
    classes, matched = scipy.optimize.linear_sum_assignment(counts, maximize=True)
    hits = counts[classes, matched]
    f1 = 2 * hits / (counts.sum(1)[classes] + counts.sum(0)[matched])
    return {
        "accuracy": float(hits.sum() / counts.sum()),
        "nmi": normalised_information(counts),
        "ari": _adjusted_rand_index(counts),
        "f1": float(f1.sum() / len(counts)),
    }


def normalised_information(counts: np.ndarray) -> float:
    """NMI, by the arithmetic mean of the entropies."""
    joint, rows, columns = (entr(each / counts.sum()).sum() for each in (counts, counts.sum(1), counts.sum(0)))
    return float(np.clip(2 - 2 * joint / (rows + columns), 0, 1)) if rows + columns > 1e-12 else 1.0


def matching(counts: np.ndarray) -> np.ndarray:
    """For [classes, groups]: the class that each group stands for, or -1. A further -1 comes last, for no group."""
    meant = np.full(counts.shape[1] + 1, -1)
    classes, groups = scipy.optimize.linear_sum_assignment(counts, maximize=True)
    meant[groups] = np.where(counts.sum(0)[groups] > 0, classes, -1)
    return meant


def _adjusted_rand_index(counts: np.ndarray) -> float:
    both, rows, columns, total = (
        float((each * (each - 1)).sum()) for each in (counts, counts.sum(1), counts.sum(0), counts.sum())
    )
    expected, most = rows * columns / max(total, 1), (rows + columns) / 2
    return (both - expected) / (most - expected) if most > expected else 1.0
