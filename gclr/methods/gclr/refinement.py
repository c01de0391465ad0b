"""The state of one `cluster` run between rounds. Its caller asks, and decides where any fine-tuning runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gclr.asking.classes import numbered
from gclr.asking.rounds import Rounds
from gclr.asking.selection import Predict, by_model
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, fit
from gclr.evidence.prior import ClusterPrior
from gclr.evidence.table import Evidence
from gclr.evidence.trust import Trust
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.methods.gclr.ensemble import Member, plan_members, tuning_trust
from gclr.methods.gclr.start import KEPT_CLUSTERS, Lesson, Start, Weights
from gclr.methods.gclr.table_labels import clusters_meant
from gclr.settings import ClusterSettings
from gclr.views.linalg import group_means, row_sample
from gclr.views.views import GraphViews, Views, ViewSource

_TAUGHT_NODES = 50_000


class Refinement:
    """Each round learns afresh from the start and all answers so far, so an early mistake is not built upon."""

    def __init__(
        self, views: ViewSource, sample: GraphViews, start: Start, settings: ClusterSettings, rounds: Rounds
    ) -> None:
        self.views, self.sample, self.start, self.settings, self.rounds = views, sample, start, settings, rounds
        self.k, self.by_start = rounds.class_count, self._under(start.weights)
        self.answers = Evidence.none()  # a model's are clusters; a table's are places in `label_names`
        self.label_names: list[str] | None = None
        self.members: list[Member] = []
        self.member_weights: Sequence[Weights] = []
        self.predict: Predict = self.by_start
        self._said = np.array([], int)  # by a table, as places among its own names
        self._start_of_asked = Beliefs.empty(0, self.k, KEPT_CLUSTERS)
        self._prior = ClusterPrior(self._centres())
        self.fitted = self.fit(settings.trust)
        self.learn([])

    @property
    def trust(self) -> Trust:
        if not len(self.answers.answered()):
            cause = "The model abstained on every document" if len(self.answers) else "No document was asked about"
            return Trust(0.0, f"{cause}, so the start was kept.", stands=False)
        if self.settings.has_fixed_weights:
            return Trust(0.0, "The answers were used with fixed weights, whatever their reliability.", stands=False)
        return self.fitted.trust

    @property
    def used_answers(self) -> bool:
        return bool(self.members) or self.trust.stands or self.trust.weight > 0

    def of_core(self, predict: Predict) -> Beliefs:
        return predict(np.arange(self.sample.core), self.sample.take(slice(self.sample.core)))

    def take_table_rows(self, nodes: np.ndarray, said: np.ndarray, names: Sequence[str], start: Beliefs) -> None:
        """Labels are numbered as they are met, so rows that are never consulted can change nothing."""
        self._said, self._start_of_asked = np.append(self._said, said), Beliefs.joined([self._start_of_asked, start])
        met, firsts, places = np.unique(self._said, return_index=True, return_inverse=True)
        numbers, self.label_names = numbered([names[at] for at in met[np.argsort(firsts)]])
        asked = self.answers.then(Evidence.of(nodes, nodes, self.rounds.done + 1))
        self.answers = replace(asked, labels=numbers[np.argsort(np.argsort(firsts))][places])

    def end_round(self) -> None:
        """It plans the ensemble that the answers so far deserve, if there is to be one."""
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
            evidence = replace(evidence, labels=clusters_meant(evidence.labels, self._start_of_asked))
        return fit(self.views, self._prior, evidence, self.k, set_trust, self.rounds.is_doubted, is_table)

    def course(self) -> tuple[GraphViews, Lesson]:
        """What a member is sent. A linear head needs no links, and no more of a large graph than a sample."""
        answers, settings = self.fitted.evidence, self.settings
        slips = self.fitted.of_all.classifier.slips if self.fitted.of_all and not settings.has_fixed_weights else 0.0
        lesson = Lesson(self.start, answers, slips, settings.loss, settings.keep_start_loss)
        if len(self.views) <= _TAUGHT_NODES or not isinstance(self.start, DiffusionStart):
            return self.sample, lesson
        answers = answers.where(row_sample(len(answers), _TAUGHT_NODES))
        rows = np.union1d(np.arange(_TAUGHT_NODES), [*answers.nodes, *answers.samples])
        return GraphViews.unlinked(self.views.take(rows)), replace(lesson, answers=answers.within(rows))

    def learn(self, member_weights: Sequence[Weights]) -> None:
        """Take the members' fine-tuned weights, whose probabilities are averaged."""
        self.member_weights = member_weights
        if self.settings.fine_tunes:
            self.predict = self._under(*member_weights) if member_weights else self.by_start
        else:
            self.predict = partial(by_model, self.fitted.model, KEPT_CLUSTERS)

    def _under(self, *members: Weights) -> Predict:
        """A GNN reads the whole graph at once."""
        if isinstance(self.start, DiffusionStart):
            return partial(_by_head, self.start, members)
        return partial(_known, self.start.beliefs(self.sample, *members))

    def _centres(self) -> np.ndarray:
        if isinstance(self.start, DiffusionStart):
            return self.start.weights["centres"]
        return group_means(self.sample.coarse(self.k), self.of_core(self.by_start).best, self.k)


def _by_head(start: DiffusionStart, members: Sequence[Weights], _nodes: np.ndarray, views: Views) -> Beliefs:
    return start.beliefs(views, *members)


def _known(beliefs: Beliefs, nodes: np.ndarray, _views: Views) -> Beliefs:
    return beliefs.of_rows(nodes)
