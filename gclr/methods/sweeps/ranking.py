"""Score trials without labels, and rank their settings across seeds."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import adjusted_mutual_info_score

from gclr.methods.sweeps.trial import TrialRecord
from gclr.views.partitions import modularity

_DOMINANT = 0.9
_JUDGING_TRUST = (0.4, 0.6)  # below, modularity alone decides; above, the answers alone
TrialKey = tuple[int, int]  # the point's number, and the seed
Scores = Mapping[TrialKey, Mapping[str, float]]


@dataclass(frozen=True)
class Standing:
    point: int
    settings: dict[str, Any]  # those that vary
    scores: dict[str, tuple[float, float]]  # mean and standard deviation over the seeds
    failed: int
    collapsed: int

    @property
    def can_win(self) -> bool:
        return not self.failed and not self.collapsed


def is_collapsed(record: TrialRecord) -> bool:
    """One cluster holds nearly everything, or most clusters hold nothing."""
    sizes = np.bincount(record.clusters)
    return bool(sizes.max() > _DOMINANT * sizes.sum() or 2 * np.count_nonzero(sizes) < record.k)


def trial_scores(records: Mapping[TrialKey, TrialRecord], graph: sp.csr_array) -> Scores:
    """Each trial's scores, with `label_free`: agreement with held-out answers where they are trusted, and
    modularity where not. Modularity alone would punish good answers, and agreement alone would reward bad ones.

    Trials of one seed are all judged on the same answers and the same graph, whatever each asked or trusted.
    """
    scores = {}
    for seed in {seed for _, seed in records}:
        peers = {key: record for key, record in sorted(records.items()) if key[1] == seed}
        judge = max(
            peers.values(),
            key=lambda each: (each.representative and each.trust > 0, each.trust * len(each.answer_nodes)),
        )
        weight = np.interp(judge.trust, _JUDGING_TRUST, (0, 1))
        for key, record in peers.items():
            label_free = (1 - weight) * modularity(record.clusters, graph)
            if weight > 0:
                label_free += weight * _agreement(record, judge)
            known = {name: value for name, value in record.scores.items() if value is not None}
            scores[key] = {"label_free": float(label_free), **known, "trust": record.trust}
    return scores


def rank(
    points: Sequence[dict[str, Any]],
    seeds: Sequence[int],
    scores: Scores,
    collapsed: Container[TrialKey],
    rank_by: str,
) -> list[Standing]:
    """Best first. A point with a failed or collapsed trial comes after all the sound ones."""
    standings = []
    for point, settings in enumerate(points):
        done = [(point, seed) for seed in seeds if (point, seed) in scores]
        names = [name for key in done[:1] for name in scores[key] if all(name in scores[each] for each in done)]
        summary = {name: _mean_and_sd([scores[key][name] for key in done]) for name in names}
        failed = len(seeds) - len(done)
        standings.append(Standing(point, settings, summary, failed, sum(key in collapsed for key in done)))
    sign = 1 if rank_by == "conductance" else -1
    return sorted(
        standings,
        key=lambda each: (not each.can_win, sign * each.scores[rank_by][0] if rank_by in each.scores else np.inf),
    )


def _agreement(record: TrialRecord, judge: TrialRecord) -> float:
    """What agreement would be if every node were asked: the nodes that the trial did ask have seen their answers."""
    unseen, seen = (
        adjusted_mutual_info_score(judge.answer_labels, clusters[judge.answer_nodes])
        for clusters in (record.held_out, record.clusters)
    )
    asked_share = len(record.answer_nodes) / len(record.clusters)
    return (1 - asked_share) * unseen + asked_share * seen


def _mean_and_sd(values: Sequence[float]) -> tuple[float, float]:
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
