"""A proof that fixed labels differ from a source on at most some number of nodes, which may be looked at any time.

Nodes are drawn without replacement, the doubtful ones likelier. If node i, of weight wᵢ, is drawn from a total weight
W, then Z = [it differs]·W/wᵢ has the number of differences left as its mean. Against the claim that m are left we bet
a share λ of our wealth, which is multiplied by 1 + λ(1 − Z/m). If that many or more are left, wealth is a
non-negative supermartingale, and by Ville's inequality it ever reaches 1/α with a chance of at most α (Waudby-Smith
and Ramdas, 2024; with weights, Shekhar et al., 2023). A node that is drawn takes the source's answer.

The doubts only choose the weights and the bets. Wrong ones make a proof slow, and never false.
"""

from dataclasses import dataclass, field

import numpy as np

from gclr.evidence.estimate import Estimate, unseen_share
from gclr.settings.method import METHOD

RISK = 0.05
_LEAST_DOUBT_SHARE = 0.5  # of the mean: differences may hide among the nodes that seem sure
_BETS = np.linspace(0, 0.95, 20)  # as shares of the highest that cannot lose everything
_TRUSTED_DIFFERENCES = 4.0  # the doubts' sum counts as much as that many drawn ones
_QUANTILES = 400


def nats_needed(attempt: int) -> float:
    """The attempts' risks add up to `RISK`."""
    return float(-np.log(RISK * METHOD.first_attempt_risk * (1 - METHOD.first_attempt_risk) ** attempt))


def least_doubt(doubts: np.ndarray) -> float:
    return float(max(_LEAST_DOUBT_SHARE * doubts.mean(), doubts.min()))


def weights_of(doubts: np.ndarray, least: float) -> np.ndarray:
    """The root gives Z the least variance."""
    return np.sqrt(doubts.clip(least))


def expected_draws(doubts: np.ndarray, node_count: int, allowed: int, nats: float) -> float:
    """For a proof about `node_count` nodes, of which these are the doubts of a sample."""
    if node_count <= allowed:
        return 0.0
    doubts = _condensed(doubts)
    weights, differences = weights_of(doubts, least_doubt(doubts)), doubts.mean() * node_count
    for draws in np.geomspace(1, node_count - allowed, 120):
        # As it will be half-way: some differences have been found, and each raises the claim that is bet against.
        is_left = np.exp(-weights * draws / 2 / (weights.mean() * node_count))
        claim = allowed + 1 + differences - (doubts * is_left).mean() * node_count
        if draws * _best_bet(doubts, weights, is_left * node_count / len(doubts), weights.min(), claim)[1] >= nats:
            return float(draws)
    return float(node_count - allowed)


@dataclass
class Proof:
    """One attempt. Its caller draws in the order of exponential keys divided by the weights."""

    allowed: int  # differences
    nats: float
    node_count: int  # that have no answer at its start
    total_weight: float
    least: float  # doubt, which gives the lowest weight
    # Of each drawn node: its doubt, whether it differed, and the bet on it
    _drawn: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))

    def __len__(self) -> int:
        return self._drawn.shape[1]

    def next_bet(self, sample: np.ndarray) -> float:
        """`sample` has the doubts of some of the nodes that are left, and says nothing of which come next."""
        doubts, left = _condensed(sample), self.node_count - len(self)
        weights = weights_of(doubts, self.least)
        weight_left = self.total_weight - weights_of(self._drawn[0], self.least).sum()
        counts = np.full(len(doubts), left / len(doubts))
        bet, _ = _best_bet(self._rescaled(doubts), weights, counts, np.sqrt(self.least), self.allowed + 1)
        return min(bet, _BETS[-1] * _highest_bet(weight_left, np.sqrt(self.least), self.allowed + 1))

    def add(self, doubts: np.ndarray, differs: np.ndarray, bet: float) -> None:
        self._drawn = np.hstack([self._drawn, [doubts, differs, np.full(len(doubts), bet)]])

    @property
    def holds(self) -> bool:
        return self.node_count - len(self) <= self.allowed or self.log_wealth >= self.nats

    @property
    def log_wealth(self) -> float:
        """Against the claim that one more than allowed are still left, after all that were found."""
        doubts, differs, bets = self._drawn
        weights = weights_of(doubts, self.least)
        totals = self.total_weight - weights.cumsum() + weights
        claims = self.allowed + 1 + differs[::-1].cumsum()[::-1]
        return float(np.log1p(bets * (1 - differs * totals / weights / claims)).sum())

    def draws_to_go(self, sample: np.ndarray) -> float:
        left = self.node_count - len(self)
        return expected_draws(self._rescaled(sample), left, self.allowed, self.nats - self.log_wealth)

    def differences_left(self, sample: np.ndarray) -> float:
        """A guess, by the doubts and the draws so far."""
        return float(self._rescaled(sample).mean() * (self.node_count - len(self)))

    def differing_share(self, last_key: float) -> Estimate:
        """Of the nodes that are left. Its interval takes the number of draws as fixed."""
        odds = np.expm1(weights_of(self._drawn[0], self.least) * last_key)  # of being drawn
        return unseen_share(self._drawn[1], 1 / odds)

    def _rescaled(self, doubts: np.ndarray) -> np.ndarray:
        expected, found = self._drawn[:2].sum(1) + _TRUSTED_DIFFERENCES
        return (doubts * found / expected).clip(max=0.95)


def _condensed(doubts: np.ndarray) -> np.ndarray:
    return np.array([each.mean() for each in np.array_split(np.sort(doubts), min(_QUANTILES, len(doubts)))])


def _highest_bet(total_weight: float, least_weight: float, claim: float) -> float:
    return 1 / max(total_weight / least_weight / claim - 1, 0.1)


def _best_bet(
    doubts: np.ndarray, weights: np.ndarray, counts: np.ndarray, least_weight: float, claim: float
) -> tuple[float, float]:
    """Kelly's, and the nats that it is expected to gain a draw. `counts` are the nodes that each row stands for."""
    total = float(counts @ weights)
    bets = _BETS[:, None] * _highest_bet(total, least_weight, claim)
    gains = (1 - doubts) * np.log1p(bets) + doubts * np.log1p(bets * (1 - total / weights / claim))
    growth = gains @ (counts * weights / total)
    return float(bets[growth.argmax(), 0]), float(growth.max())
