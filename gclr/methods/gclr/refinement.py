"""The state of one `cluster` run between rounds. Its caller decides where any fine-tuning runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gclr.asking.answer_table import AnswerTable, numbered
from gclr.asking.rounds import Rounds
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, fit
from gclr.evidence.prior import ClusterPrior
from gclr.evidence.table import Evidence
from gclr.evidence.trust import Trust
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.methods.gclr.ensemble import Member, plan_members, tuning_trust
from gclr.methods.gclr.finetune import KEPT_CLUSTERS, Lesson, Start, Weights
from gclr.methods.gclr.metrics import answer_scores
from gclr.methods.gclr.questions import Questioner
from gclr.methods.gclr.table_labels import clusters_meant
from gclr.settings import ClusterSettings
from gclr.views.linalg import row_blocks, row_sample
from gclr.views.views import GraphViews

_TAUGHT_NODES = 50_000


class Refinement:
    """Each round learns afresh from the start and all answers so far, so an early mistake is not built upon."""

    def __init__(
        self,
        views: GraphViews,
        start: Start,
        settings: ClusterSettings,
        budget: int,
        candidates: np.ndarray,
        is_doubted: bool = False,
    ) -> None:
        self.views, self.start, self.settings = views, start, settings
        self.start_beliefs = start.beliefs(views, start.weights)
        self.k = self.start_beliefs.class_count
        self.rounds = Rounds(settings, budget, candidates, self.k, is_doubted)
        self.answers = Evidence.none()  # a model's are clusters; a table's are places in `label_names`
        self.label_names: list[str] | None = None
        self.members: list[Member] = []
        self.member_weights: Sequence[Weights] = []
        self._prior = ClusterPrior(self._centres())
        self.fitted = self.fit(settings.trust)

    @property
    def start_clusters(self) -> np.ndarray:
        return self.start_beliefs.best

    @property
    def clusters(self) -> np.ndarray:
        return self.beliefs.best

    @property
    def embedding(self) -> np.ndarray:
        return self.views.coarse(self.k)

    @property
    def trust(self) -> Trust:
        if not len(self.answers.answered()):
            cause = "The model abstained on every node" if len(self.answers) else "No node was asked about"
            return Trust(0.0, f"{cause}, so the start was kept.", stands=False)
        if self.settings.has_fixed_weights:
            return Trust(0.0, "The answers were used with fixed weights, whatever their reliability.", stands=False)
        return self.fitted.trust

    @property
    def used_answers(self) -> bool:
        return bool(self.members) or self.trust.stands or self.trust.weight > 0

    @cached_property
    def beliefs(self) -> Beliefs:
        if not self.settings.fine_tunes:
            return self.fitted.decide(self.views, KEPT_CLUSTERS)
        beliefs = self.start.beliefs(self.views, *self.member_weights or [self.start.weights])
        if self.member_weights:
            beliefs = beliefs.with_neighbours(self.views.blended, self.settings.smoothing)
        if not self.settings.has_fixed_weights:
            answers = self.fitted.evidence.answered()
            for rows in row_blocks(len(answers), self.k):
                self.fitted.weigh_in(beliefs, answers.nodes[rows], answers.labels[rows], beliefs[answers.nodes[rows]])
        return beliefs

    def ask(self, source: AnswerTable | Questioner) -> None:
        """The next round. It plans the ensemble that the answers so far deserve, if there is to be one."""
        nodes, number = self.rounds.pick(self.views, self.fitted, self._predict), self.rounds.done + 1
        if isinstance(source, AnswerTable):
            # Labels are numbered as they are met, so rows that are never consulted can change nothing.
            asked = self.answers.then(Evidence.of(nodes, nodes, number))
            labels, self.label_names = numbered(source.said(asked.nodes))
            self.answers = replace(asked, labels=labels)
        else:
            self.answers = self.answers.then(source.ask(nodes, self.beliefs, number))
        self.fitted = self.fit(self.settings.trust)
        self.rounds.end_round(self.fitted)
        if self.settings.fine_tunes and self.fitted.of_all:
            trust, noise = self.fitted.trust.weight, self.fitted.of_all.classifier.regression.kernel.noise[1]
            self.members = plan_members(
                self.settings, tuning_trust(trust, noise) if self.settings.trust is None else trust
            )
        self.learn([])

    def fit(self, set_trust: float | None) -> Fitted:
        evidence, is_table = self.answers, self.label_names is not None
        if is_table:
            evidence = replace(
                evidence, labels=clusters_meant(evidence.labels, self.start_beliefs.of_rows(evidence.nodes))
            )
        return fit(self.views, self._prior, evidence, self.k, set_trust, self.rounds.is_doubted, is_table)

    def answer_scores(self, given_labels: Sequence[str | None] | None) -> dict[str, float] | None:
        return answer_scores(self.answers, self.start_clusters, given_labels, self.label_names is not None)

    def course(self) -> tuple[GraphViews, Lesson]:
        """What a member is sent. A linear head needs no links, and no more of a large graph than a sample."""
        answers, settings = self.fitted.evidence, self.settings
        slips = self.fitted.of_all.classifier.slips if self.fitted.of_all and not settings.has_fixed_weights else 0.0
        lesson = Lesson(self.start, answers, slips, settings.loss, settings.keep_start_loss)
        if len(self.views) <= _TAUGHT_NODES or not isinstance(self.start, DiffusionStart):
            return self.views, lesson
        rows = np.union1d(row_sample(len(self.views), _TAUGHT_NODES), [*answers.nodes, *answers.samples])
        return self.views.of_rows(rows), replace(lesson, answers=answers.within(rows))

    def learn(self, member_weights: Sequence[Weights]) -> None:
        """Take the members' fine-tuned weights, whose probabilities are averaged."""
        self.member_weights = member_weights
        vars(self).pop("beliefs", None)

    def _predict(self, nodes: np.ndarray) -> Beliefs:
        if self.settings.fine_tunes:
            return self.beliefs.of_rows(nodes)
        return self.fitted.model.beliefs(self.views, KEPT_CLUSTERS, nodes)

    def _centres(self) -> np.ndarray:
        if isinstance(self.start, DiffusionStart):
            return self.start.weights["centres"]
        points, sums = self.embedding, np.zeros((self.k, self.embedding.shape[1]), np.float32)
        np.add.at(sums, self.start_clusters, points)
        return sums / np.bincount(self.start_clusters, minlength=self.k).clip(1)[:, None].astype(np.float32)
