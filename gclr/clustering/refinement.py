"""The state of one GCLR run between rounds. Its caller decides where the fine-tuning runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from gclr.clustering.diffusion_start import DiffusionStart
from gclr.feedback.answers import Answers
from gclr.feedback.ensemble import Member, plan_members
from gclr.feedback.finetune import Lesson, Start, Weights, weigh_in_own_answers
from gclr.feedback.selection import select_nodes
from gclr.feedback.trust import Trust, chosen_trust, measure_trust
from gclr.graph.beliefs import Beliefs
from gclr.graph.linalg import row_blocks, row_sample
from gclr.graph.views import Views
from gclr.settings import ClusterSettings

_TAUGHT_NODES = 50_000


class Oracle(Protocol):
    """A model or a table."""

    @property
    def candidates(self) -> np.ndarray:
        """The nodes that it can be asked about."""

    def ask(self, nodes: np.ndarray, beliefs: Beliefs, /) -> Answers: ...


def round_budgets(settings: ClusterSettings, node_count: int, candidate_count: int) -> list[int]:
    budget = min(settings.budget_for(node_count), candidate_count)
    return [len(part) for part in np.array_split(np.arange(budget), settings.rounds) if len(part)]


class Refinement:
    """Each round fine-tunes the start afresh on all answers so far, so an early mistake is not built upon."""

    def __init__(self, views: Views, start: Start, settings: ClusterSettings) -> None:
        self.views, self.start, self.settings = views, start, settings
        self.start_beliefs = self.beliefs = start.beliefs(views, start.weights)
        self.k = self.beliefs.class_count
        self.answers = Answers.none()
        self.trust = Trust(0.0, "No node was asked about, so the start was kept.")
        self.members: list[Member] = []
        self.member_weights: Sequence[Weights] = []
        self.rounds_asked: list[int] = []

    @property
    def start_clusters(self) -> np.ndarray:
        return self.start_beliefs.best

    @property
    def clusters(self) -> np.ndarray:
        return self.beliefs.best

    @property
    def embedding(self) -> np.ndarray:
        return self.views.coarse(self.k)

    def ask(self, oracle: Oracle, count: int) -> None:
        """Ask about `count` new nodes, and plan the ensemble that the answers so far deserve."""
        settings = self.settings
        unasked = np.setdiff1d(oracle.candidates, self.answers.nodes)
        seed = settings.seed + len(self.rounds_asked)
        nodes = select_nodes(settings.query, count, unasked, self.beliefs, self.embedding, seed)
        self.answers = self.answers.then(oracle.ask(nodes, self.beliefs))
        self.rounds_asked.append(len(nodes))
        self.trust = self._trust()
        self.members = plan_members(settings, self.trust.weight) if len(self.answers.given()) else []

    def course(self) -> tuple[Views, Lesson]:
        """What a member is sent. A linear head needs no links, and no more of a large graph than a sample."""
        lesson = Lesson(self.start, self.answers, self.trust.slips, self.settings.loss, self.settings.keep_start_loss)
        if len(self.beliefs) <= _TAUGHT_NODES or not isinstance(self.start, DiffusionStart):
            return self.views, lesson
        rows = np.union1d(row_sample(len(self.beliefs), _TAUGHT_NODES), [*self.answers.nodes, *self.answers.samples])
        return self.views.of_rows(rows), replace(
            lesson, start=self.start.of_rows(rows), answers=self.answers.within(rows)
        )

    def learn(self, member_weights: Sequence[Weights]) -> None:
        """Take the members' fine-tuned weights, and average their probabilities."""
        self.member_weights = member_weights
        self.beliefs = self.start_beliefs
        if member_weights:
            mean, (nodes, meant) = self.start.beliefs(self.views, *member_weights), self.meant()
            for rows in row_blocks(*meant.shape):
                mean.put(nodes[rows], weigh_in_own_answers(mean[nodes[rows]], meant[rows], self.trust.own_answer_doubt))
            # A wrong answer sways its own node the most, and the neighbours outvote it.
            self.beliefs = mean.with_neighbours(self.views.blended, self.settings.smoothing)

    def meant(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that have an answer, and the clusters that each answer speaks for."""
        given = self.answers.given()
        return given.nodes, given.clusters_meant(self.start_clusters, self.k)

    def _trust(self) -> Trust:
        if not len(self.answers.given()):
            return Trust(0.0, "The model abstained on every node, so the start was kept.")
        if self.settings.fixed_weights is not None or self.settings.ensemble == "paper":
            return Trust(0.0, "The answers were used with fixed weights; their reliability was not measured.")
        if self.settings.trust is not None:
            return chosen_trust(self.settings.trust)
        return measure_trust(self.answers, self.views)
