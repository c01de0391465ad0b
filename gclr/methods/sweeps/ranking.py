"""Score trials without labels, and rank their settings across seeds."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from gclr.methods.sweeps.trial import TrialRecord

_DOMINANT = 0.9
_JUDGING_TRUST = (0.4, 0.6)  # below, modularity alone decides; above, the answers alone
TrialKey = tuple[str, int]  # the point, and the seed
Scores = Mapping[TrialKey, Mapping[str, float]]


@dataclass(frozen=True)
class Standing:
    point: int
    settings: dict[str, Any]  # those that vary
    scores: dict[str, tuple[float, float]]  # mean and standard deviation over the seeds
    failed: int
    collapsed: int
    stopped: int  # the seeds that a scheduler spared it

    @property
    def can_win(self) -> bool:
        return not (self.failed or self.collapsed or self.stopped)


def is_collapsed(record: TrialRecord) -> bool:
    """One cluster holds nearly everything, or most clusters hold nothing. Classes may well be that uneven."""
    if record.names is not None or not len(record.clusters):
        return False
    sizes = np.bincount(record.clusters)
    return bool(sizes.max() > _DOMINANT * sizes.sum() or 2 * np.count_nonzero(sizes) < record.k)


def trial_scores(records: Mapping[TrialKey, TrialRecord], only: Sequence[TrialKey] | None = None) -> Scores:
    """Each trial's scores, with `label_free`: agreement with held-out answers where they are trusted, and
    modularity where not. Modularity alone would punish good answers, and agreement alone would reward bad ones.

    Trials of one seed are all judged on the same answers and the same graph, whatever each asked or trusted.
    """
    judges = {
        seed: max(
            (record for key, record in records.items() if key[1] == seed),
            key=lambda each: (
                each.representative and each.trust > 0,
                each.trust * len(each.answer_nodes),
                len(each.answer_nodes),
            ),
        )
        for seed in {seed for _, seed in only or records}
    }
    return {key: _scores(records[key], judges[key[1]]) for key in only or records}


def _scores(record: TrialRecord, judge: TrialRecord) -> Mapping[str, float]:
    if not len(record.clusters):
        return record.scores
    scores = {**record.scores, "trust": record.trust}
    if record.names is not None:  # classes need not follow the links, so there are only the answers to go by
        return {"label_free": _agreement(record, judge), **scores} if len(judge.answer_nodes) else scores
    weight = float(np.interp(judge.trust, _JUDGING_TRUST, (0, 1))) if len(judge.answer_nodes) else 0
    return {"label_free": (1 - weight) * record.modularity + (weight and weight * _agreement(record, judge)), **scores}


def rank(
    points: Mapping[str, dict[str, Any]],
    seeds: Sequence[int],
    scores: Scores,
    failed: Container[TrialKey],
    collapsed: Container[TrialKey],
    rank_by: str,
) -> list[Standing]:
    """Best first. A point with a failed, collapsed or stopped trial comes after all the sound ones."""
    standings = []
    for number, (point, settings) in enumerate(points.items()):
        done = [(point, seed) for seed in seeds if (point, seed) in scores]
        names = [name for key in done[:1] for name in scores[key] if all(name in scores[each] for each in done)]
        summary = {name: _mean_and_sd([scores[key][name] for key in done]) for name in names}
        failures, collapses = (sum((point, seed) in flawed for seed in seeds) for flawed in (failed, collapsed))
        standings.append(Standing(number, settings, summary, failures, collapses, len(seeds) - len(done) - failures))
    sign = 1 if rank_by == "conductance" else -1
    return sorted(
        standings,
        key=lambda each: (not each.can_win, sign * each.scores[rank_by][0] if rank_by in each.scores else np.inf),
    )


def _agreement(record: TrialRecord, judge: TrialRecord) -> float:
    """What agreement would be if every node were asked: the nodes that the trial did ask have seen their answers."""

    def with_the_judge(clusters: np.ndarray) -> float:
        if record.names is None or judge.names is None:
            return adjusted_mutual_info_score(judge.answer_labels, clusters[judge.answer_nodes])
        return float(
            np.mean(np.array(judge.names)[judge.answer_labels] == np.array(record.names)[clusters[judge.answer_nodes]])
        )

    asked_share = len(record.answer_nodes) / len(record.clusters)
    return (1 - asked_share) * with_the_judge(record.held_out) + asked_share * with_the_judge(record.clusters)


def _mean_and_sd(values: Sequence[float]) -> tuple[float, float]:
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
