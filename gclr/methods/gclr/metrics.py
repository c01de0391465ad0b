"""The six scores of the GCLR paper (appendix G), as fractions."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from gclr.evidence.table import Evidence
from gclr.views.partitions import conductance, modularity

LABEL_METRICS = ("accuracy", "nmi", "ari", "f1")
LINK_METRICS = ("conductance", "modularity")


def all_scores(
    clusters: np.ndarray, adjacency: sp.csr_array, given_labels: Sequence[str | None] | None
) -> dict[str, float | None]:
    """A score is None where the labels or links that it needs are missing. Unlabelled nodes are not scored."""
    scores: dict[str, float | None] = dict.fromkeys(LABEL_METRICS + LINK_METRICS)
    if given_labels is not None:
        labelled = [node for node, label in enumerate(given_labels) if label is not None]
        scores |= label_scores(np.array([given_labels[node] for node in labelled]), clusters[labelled])
    if adjacency.nnz:
        scores |= {"conductance": conductance(clusters, adjacency), "modularity": modularity(clusters, adjacency)}
    return scores


def label_scores(labels: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    """Accuracy and macro-F1 match clusters to classes one to one; a class without a cluster has F1 0."""
    counts = contingency_matrix(labels, clusters)
    classes, matched = linear_sum_assignment(counts, maximize=True)
    hits = counts[classes, matched]
    f1 = 2 * hits / (counts.sum(1)[classes] + counts.sum(0)[matched])
    return {
        "accuracy": float(hits.sum() / len(labels)),
        "nmi": float(normalized_mutual_info_score(labels, clusters)),
        "ari": float(adjusted_rand_score(labels, clusters)),
        "f1": float(f1.sum() / len(counts)),
    }


def answer_scores(
    answers: Evidence, start_clusters: np.ndarray, given_labels: Sequence[str | None] | None, from_table: bool = False
) -> dict[str, float] | None:
    """How often the answers were right, and the start on the same nodes (the paper's Table 7).

    An abstention counts as wrong. A model's answer is a cluster, which stands for the class that the start's accuracy
    matches it to; a table's labels are matched to the classes in the same way.
    """
    if given_labels is None:
        return None
    truth = np.array(given_labels, object)
    labelled = np.array([label is not None for label in given_labels])
    answers = answers.where(labelled[answers.nodes])
    if not len(answers):
        return None
    asked_truth = truth[answers.nodes]
    of_cluster = _matching(start_clusters[labelled], truth[labelled])
    of_answer = _matching(answers.labels, asked_truth) if from_table else of_cluster
    return {
        name: float(np.mean([meaning.get(group) == label for group, label in zip(groups, asked_truth, strict=True)]))
        for name, meaning, groups in (
            ("accuracy", of_answer, answers.labels),
            ("start_accuracy", of_cluster, start_clusters[answers.nodes]),
        )
    }


def _matching(groups: np.ndarray, labels: np.ndarray) -> dict[int, str]:
    rows, columns = linear_sum_assignment(contingency_matrix(groups, labels), maximize=True)
    return dict(zip(np.unique(groups)[rows], np.unique(labels)[columns], strict=True))
