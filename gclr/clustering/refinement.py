"""The state of one GCLR run between rounds. Its caller decides where the fine-tuning runs."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gclr.feedback.answers import Answers
from gclr.feedback.ensemble import Member, plan_members
from gclr.feedback.finetune import Lesson, Start, Weights, weigh_in_own_answers
from gclr.feedback.selection import select_nodes
from gclr.feedback.trust import Trust, chosen_trust, measure_trust
from gclr.graph.diffusion import with_neighbours
from gclr.graph.linalg import unit_rows
from gclr.graph.views import Views
from gclr.settings import ClusterSettings

_COVER_COLUMNS = 32


class Oracle(Protocol):
    """A model or a table."""

    @property
    def candidates(self) -> np.ndarray:
        """The nodes that it can be asked about."""

    def ask(self, nodes: np.ndarray, probabilities: np.ndarray) -> Answers: ...


def round_budgets(settings: ClusterSettings, node_count: int, candidate_count: int) -> list[int]:
    budget = min(settings.budget_for(node_count), candidate_count)
    return [len(part) for part in np.array_split(range(budget), settings.rounds) if len(part)]


class Refinement:
    """Each round fine-tunes the start afresh on all answers so far, so an early mistake is not built upon."""

    def __init__(self, views: Views, start: Start, settings: ClusterSettings) -> None:
        self.views, self.start, self.settings = views, start, settings
        self.start_probabilities = self.probabilities = start.probabilities(views, start.weights)
        self.answers = Answers.none()
        self.trust = Trust(0.0, "No node was asked about, so the start was kept.")
        self.members: list[Member] = []
        self.member_weights: Sequence[Weights] = []
        self.rounds_asked: list[int] = []

    @property
    def start_clusters(self) -> np.ndarray:
        return self.start_probabilities.argmax(1)

    @property
    def clusters(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @property
    def embedding(self) -> np.ndarray:
        return unit_rows(self.views.diffused[:, : max(_COVER_COLUMNS, self.probabilities.shape[1])])

    def ask(self, oracle: Oracle, count: int) -> None:
        """Ask about `count` new nodes, and plan the ensemble that the answers so far deserve."""
        settings = self.settings
        unasked = np.setdiff1d(oracle.candidates, self.answers.nodes)
        seed = settings.seed + len(self.rounds_asked)
        nodes = select_nodes(settings.query, count, unasked, self.probabilities, self.embedding, seed)
        self.answers = self.answers.then(oracle.ask(nodes, self.probabilities))
        self.rounds_asked.append(len(nodes))
        self.trust = self._trust()
        self.members = plan_members(settings, self.trust.weight) if len(self.answers.given()) else []

    @property
    def lesson(self) -> Lesson:
        return Lesson(self.start, self.answers, self.trust.slips, self.settings.loss, self.settings.keep_start_loss)

    def learn(self, member_weights: Sequence[Weights]) -> None:
        """Take the members' fine-tuned weights, and average their probabilities."""
        self.member_weights = member_weights
        self.probabilities = self.start_probabilities
        if member_weights:
            total = sum(self.start.probabilities(self.views, weights) for weights in member_weights)
            mean = np.asarray(total) / len(member_weights)
            answered = weigh_in_own_answers(mean, *self.meant(), self.trust.own_answer_doubt)
            # A wrong answer sways its own node the most, and the neighbours outvote it.
            self.probabilities = with_neighbours(answered, self.views.blended, self.settings.smoothing)

    def meant(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that have an answer, and the clusters that each answer speaks for."""
        given = self.answers.given()
        return given.nodes, given.clusters_meant(self.start_clusters, self.probabilities.shape[1])

    def _trust(self) -> Trust:
        if not len(self.answers.given()):
            return Trust(0.0, "The model abstained on every node, so the start was kept.")
        if self.settings.fixed_weights is not None or self.settings.ensemble == "paper":
            return Trust(0.0, "The answers were used with fixed weights; their reliability was not measured.")
        if self.settings.trust is not None:
            return chosen_trust(self.settings.trust)
        return measure_trust(self.answers, self.views)
