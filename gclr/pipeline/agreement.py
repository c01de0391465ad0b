"""The share of a run's labels that equal what its source would say, where no target has proven it."""

from typing import Any

import numpy as np

from gclr.evidence.doubt import Doubt
from gclr.evidence.estimate import Estimate, unseen_share
from gclr.evidence.model import Fitted
from gclr.evidence.sets import are_same
from gclr.io.arrays import array
from gclr.pipeline.base_run import BaseRun, Labels
from gclr.stages.draw import even_sample
from gclr.views.linalg import row_sample

_COMPARED_ANSWERS, _SAMPLED_NODES = 50_000, 5000


def agreement(run: BaseRun[Any], fitted: Fitted, labels: Labels) -> Estimate | None:
    """Answers about doubtful nodes are no fair sample, so the model's own doubt stands in, without an interval."""
    count, asked = len(run.graph), fitted.evidence.asked().nodes
    own = fitted.answers.where(fitted.answers.nodes < count)
    if not len(own):
        return None

    def decided(nodes: np.ndarray) -> np.ndarray:
        name = "labels" if own.is_multi_label else "best"
        rows = labels.stages.gather(labels.predictions.take, nodes, run.graph.sharding)
        return array(rows, name).reshape(len(nodes), -1)

    some, unasked_count = own.where(row_sample(len(own), _COMPARED_ANSWERS)), len(run.pool) - (asked < count).sum()
    kept = float(are_same(some.sets, decided(some.nodes)).mean())
    share = unasked_count / (unasked_count + len(own))
    if not len(unasked := np.setdiff1d(even_sample(run.pool, _SAMPLED_NODES), asked)):
        return Estimate(kept, kept * (1 - share), kept * (1 - share) + share, len(own))
    doubt = Doubt.fit(fitted, run.views)
    if (
        run.settings.query == "random"
        and len(own) == len(fitted.answers)
        and not getattr(run.settings, "fine_tunes", 0)
    ):
        differing = unseen_share(doubt.misses, np.full(len(doubt.misses), unasked_count / len(doubt.misses)))
    elif fitted.model.weight < 0.5:  # the answers were not followed, so the confidences say nothing of them
        differing = Estimate(float(doubt.misses.mean()))
    else:
        sets, confidence = fitted.model.beliefs(run.views.take(unasked), 8).decided(own.is_multi_label)
        # An ensemble may have decided otherwise. Then it is about as likely as any rival.
        doubts = np.where(are_same(sets[:, :1], decided(unasked)[:, :1]), doubt(confidence), 1 - doubt(confidence) / 2)
        differing = Estimate(float(doubts.mean()))
    return differing.scaled(-share, share + kept * (1 - share))


def of_held_out_answers(misses: np.ndarray, unasked_count: int, kept: float, is_fair: bool) -> Estimate:
    """For `learn`, whose graph model never sees the answers. `kept` is the share of those that became labels."""
    differing = unseen_share(misses, np.full(len(misses), unasked_count / len(misses)))
    share = unasked_count / (unasked_count + len(misses))
    return (differing if is_fair else Estimate(differing.estimate)).scaled(-share, share + kept * (1 - share))
