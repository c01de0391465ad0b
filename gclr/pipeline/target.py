"""`label --target`: learn until a proof looks cheaper than more learning, then fix the labels and prove them."""

import math
from fractions import Fraction
from functools import partial

import numpy as np

from gclr.evidence.doubt import Doubt
from gclr.evidence.estimate import Estimate
from gclr.evidence.proof import Proof, expected_draws, least_doubt, nats_needed
from gclr.evidence.sets import are_same
from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.io.arrays import array
from gclr.pipeline.label_run import LabelRun
from gclr.settings.method import METHOD
from gclr.stages.columns import Decider
from gclr.stages.draw import Guess, even_sample, weighted_draw
from gclr.views.views import Views

_PLANNED_ON = 10_000  # nodes
_FEWEST_DRAWN, _MOST_DRAWN = 10, 200_000
_LOOKS = 8  # a round of a proof is that part of what it is expected to need still
_MOST_KEPT_BACK, _KEPT_BACK_SHARE = 400, 0.2  # of a budget that may not do, for a sample that says what was reached
_PATIENCE = 2.0  # an attempt is given up at that many times the draws expected, or the differences allowed


def allowed_differences(target: float, node_count: int) -> int:
    return math.floor((1 - Fraction(str(target))) * node_count)


def spend(run: LabelRun) -> Estimate | None:
    """The run's budget, or as much of it as its target needs. Returns the agreement, if a sample has shown it."""
    if run.settings.target is not None:
        return Target(run, run.settings.target).reach()
    while run.rounds.left:
        run.ask_a_round()
    return None


def fewest_asked(run: LabelRun) -> int:
    """If the first round were to leave no difference."""
    assert run.settings.target is not None
    first, allowed = run.rounds.size_for_target(0), allowed_differences(run.settings.target, len(run.pool))
    draws = expected_draws(np.full(1, 1e-9), max(len(run.pool) - first, 0), allowed, nats_needed(0))
    return min(first + math.ceil(draws), run.budget)


class Target:
    def __init__(self, run: LabelRun, share: float) -> None:
        self._run, self._attempts, self._sample = run, 0, even_sample(run.pool, _PLANNED_ON)
        self._share, self._allowed = share, allowed_differences(share, len(run.pool))
        self._kept_back = min(_MOST_KEPT_BACK, int(_KEPT_BACK_SHARE * run.budget)) * (run.budget < len(run.pool))

    def reach(self) -> Estimate | None:
        """None if the budget left no room for a sample."""
        run = self._run
        while self._unasked > self._allowed and (room := run.budget - run.spent - self._kept_back) > 0:
            run.ask_a_round(size=min(self._round_size, room))
            if self._is_ripe() and (reached := self._attempt(may_give_up=True)):
                return reached
        return self._attempt(may_give_up=False) if run.spent < run.budget and len(run.fitted.answers) else None

    @property
    def _unasked(self) -> int:
        return len(self._run.pool) - self._run.spent

    @property
    def _round_size(self) -> int:
        return self._run.rounds.size_for_target(self._run.spent)

    def _is_ripe(self) -> bool:
        """Whether asking about a round of the most doubtful nodes would spare the proof fewer draws than it costs."""
        nodes, guess = self._guesser()
        if not len(nodes) or self._unasked <= self._allowed:
            return False
        doubts, size = np.sort(self._doubts(nodes, guess)), min(self._round_size, self._unasked)
        draws = partial(expected_draws, allowed=self._allowed, nats=nats_needed(self._attempts))
        now = draws(doubts, self._unasked)
        later = draws(doubts[: max(1, round(len(doubts) * (1 - size / self._unasked)))], self._unasked - size)
        is_likely = doubts.mean() * self._unasked < self._allowed
        return bool(is_likely and now - later < size and now <= self._run.budget - self._run.spent)

    def _attempt(self, may_give_up: bool) -> Estimate | None:
        run, (nodes, guess) = self._run, self._guesser()
        if not len(nodes):
            return None
        doubts, nats = self._doubts(nodes, guess), nats_needed(self._attempts)
        expected, self._attempts = expected_draws(doubts, self._unasked, self._allowed, nats), self._attempts + 1
        with run.progress.stage("draw the sample"):
            most, seed = min(run.budget - run.spent, _MOST_DRAWN), [run.settings.seed, self._attempts]
            draw = weighted_draw(run.pool, run.views, run.asked.nodes, guess, least_doubt(doubts), seed, most)
        proof = Proof(self._allowed, nats, self._unasked, draw.total_weight, least_doubt(doubts))
        while not proof.holds and len(proof) < len(draw.rows):
            left = doubts[~np.isin(nodes, run.checked.nodes)]
            left = left if len(left) else doubts
            to_go, room = proof.draws_to_go(left), run.budget - run.spent
            is_slow = to_go > _PATIENCE * expected + self._round_size
            is_hopeless = proof.differences_left(left) > _PATIENCE * self._allowed
            if may_give_up and (is_slow or is_hopeless) and room > self._kept_back:
                break
            size = max(_FEWEST_DRAWN, math.ceil(to_go * 1.3 if run.settings.batch else to_go / _LOOKS))
            rows, bet = draw.rows[len(proof) : len(proof) + size], proof.next_bet(left)
            proof.add(array(rows, "doubt"), _differ(run.check(array(rows, "node")), array(rows, "labels")), bet)
        if not proof.holds and run.spent < run.budget:
            run.learn_from_checks()
            return None
        return self._reached(proof, float(draw.rows["key"][len(proof) - 1].as_py()) if len(proof) else None, doubts)

    def _reached(self, proof: Proof, last_key: float | None, doubts: np.ndarray) -> Estimate:
        count = len(self._run.pool)
        differing = Estimate(float(doubts.mean()), 0, 1) if last_key is None else proof.differing_share(last_key)
        found, target = differing.scaled(-self._unasked / count, 1), self._share
        assert found.low is not None and found.high is not None
        # The proof may stop at a lucky moment, so the bound that it gives is the only one that is sure.
        low = max(target, 1 - self._unasked / count) if proof.holds else min(found.low, target - 1 / count)
        return Estimate(max(found.estimate, low), low, max(found.high, low), len(proof))

    def _guesser(self) -> tuple[np.ndarray, Guess]:
        """With the nodes of the planning sample that are not asked yet."""
        run = self._run
        guess = partial(_guess, run.decider(), Doubt.fit(run.fitted, run.views))
        return np.setdiff1d(self._sample, run.asked.nodes), guess

    def _doubts(self, nodes: np.ndarray, guess: Guess) -> np.ndarray:
        return guess(nodes, self._run.views.take(nodes))[1]


def _guess(decider: Decider, doubt: Doubt, nodes: np.ndarray, views: Views) -> tuple[np.ndarray, np.ndarray]:
    labels, confidence = decider(nodes, views).decided(decider.is_multi_label)
    return labels, METHOD.doubt_after_rounds * doubt(confidence)


def _differ(said: Evidence, labels: np.ndarray) -> np.ndarray:
    """Where the source fails, there is nothing to differ from."""
    return (said.labels != NO_ANSWER) & ~are_same(said.sets, labels)
