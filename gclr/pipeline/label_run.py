"""One `label` run on a workbench: its checks, its sources of evidence, and its rounds."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gclr.asking.classes import check_codebook, classes_named
from gclr.asking.questions import SCORES
from gclr.asking.replies import calibrated, fit_liking, never_offered
from gclr.asking.rounds import Rounds
from gclr.asking.selection import by_model
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, Model, fit
from gclr.evidence.prior import EvenPrior, Prior, WordingPrior
from gclr.evidence.table import CHECK, GIVEN, NO_ANSWER, Evidence
from gclr.io.arrays import array
from gclr.io.readers.labels import load_codebook
from gclr.llm.prompt import Templates
from gclr.llm.templates import load_templates
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.example import read_example
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.questioner import LabelQuestioner
from gclr.pipeline.base_run import BaseRun, Labels
from gclr.pipeline.viewing import wording_sample
from gclr.pipeline.workbench import Workbench
from gclr.run.evidence_file import EVIDENCE
from gclr.run.identity import RunIdentity
from gclr.settings import LabelSettings
from gclr.stages.columns import KEPT_CLASSES, LabelColumns
from gclr.stages.pick import beliefs_of
from gclr.stages.predict import Twins
from gclr.stages.views import ShardedViews
from gclr.views.linalg import row_sample
from gclr.views.views import Views
from gclr.views.wording import class_texts

_CALIBRATION_ROWS = 20_000


class LabelRun(BaseRun[LabelSettings]):
    command, own_files, recorded_nodes = "label", (EVIDENCE,), 1000

    def __init__(self, bench: Workbench, settings: LabelSettings) -> None:
        self.codebook = load_codebook(settings.codebook, bench.reading)
        check_codebook(self.codebook)
        self.class_count, given = len(self.codebook.classes), self._given(bench, settings)
        self.example = read_example(settings.example)
        self.templates = load_templates(PROMPT_TEMPLATES, settings.templates)
        super().__init__(bench, settings)
        self.given = given
        self.replies = SCORES.empty_table()  # the model's
        self.liking: np.ndarray | None = None  # the model's, for each class's name
        self.always_offered: int | None = None  # a class that is on every shortlist

    def inside(self, outer: BaseRun[Any], templates: Templates) -> Self:
        """As a part of another run, whose budget and folder it uses."""
        self.asker, self.pool, self.work, self.templates = outer.asker, outer.pool, outer.work, templates
        return self

    @property
    def identity(self) -> RunIdentity:
        return replace(super().identity, codebook=self.codebook.to_yaml(), example=self.example)

    @property
    def most_calls(self) -> int:
        return self.budget * self.settings.calls_per_node if self.model_spec else 0

    def introduction(self) -> list[str]:
        notes = [f"{self.class_count:,} classes; {len(self.given):,} nodes have a label already."]
        if len(self.given) == len(self.graph):
            notes.append("That is all of them. To label them afresh and score the result, add --hide-labels.")
        if self.table and self.table.unknown_ids:
            notes.append(f"Ignored {self.table.unknown_ids:,} answers whose ids are not in the graph.")
        if self.model_spec and self.budget:
            calls = f"up to {self.most_calls:,} calls about {self.budget:,} nodes"
            return [*notes, f"Plan for {self.model_spec.name}: {calls}."]
        rows = f"; {self.budget:,} rows of the answers table" if self.table else ""
        return [*notes, f"Plan: no model calls{rows}."]

    @cached_property
    def views(self) -> ShardedViews:
        return self.bench.viewing.beside_classes(self.settings, class_texts(self.codebook))

    @cached_property
    def prior(self) -> Prior:
        if self.views.sample.likeness is None:
            return EvenPrior(self.class_count)
        with self.progress.stage("compare texts with the codebook"):
            return WordingPrior.fit(self.views.sample, wording_sample(self.views), self.settings.seed)

    @cached_property
    def start(self) -> Fitted:
        """The model before any answer."""
        return self._fit(self.given)

    @cached_property
    def fitted(self) -> Fitted:
        """As things stand."""
        return self.start

    @cached_property
    def rounds(self) -> Rounds:
        candidates = len(self.pool) if self.budget else 0
        return Rounds(self.settings, self.budget, candidates, self.class_count, self.is_doubted, self.memory)

    @cached_property
    def context(self) -> str:
        return self.settings.context or (
            "excerpts" if self.start.model.leans_on_links(self.views.link_weight) else "node"
        )

    def go_on_from(self, first: Evidence, rounds: Rounds) -> None:
        """From a first round that was asked elsewhere. Its nodes without an answer are asked again with the next."""
        self.fitted, self.rounds = self._fit(first), replace(rounds, done=1)
        again = first.nodes[first.labels == NO_ANSWER]
        if len(again) and not self.rounds.left:
            self.ask_about(again, 2)
        while self.rounds.left:
            self.ask_a_round(again if self.rounds.done == 1 else again[:0])

    def ask_a_round(self, again: np.ndarray | None = None) -> None:
        nodes = self.pick(self.rounds, self.fitted, partial(by_model, self.fitted.model, KEPT_CLASSES))
        if self.table:
            self.fitted = self._fit(self.fitted.evidence.then(self._from_table(nodes)))
        else:
            self.ask_about(nodes if again is None else np.union1d(nodes, again), self.rounds.done + 1)
        self.rounds.end_round(self.fitted)

    def decide(self) -> Labels:
        self._check_what_was_said()
        fitted, settings = self.fitted, self.settings
        known = (fitted, Twins.of(self.views, fitted.settled), self.start.model, self.given, fitted.evidence.asked())
        columns = LabelColumns(*known, settings.min_confidence, settings.asked_source, settings.is_hosted)
        return self.label_every_node(columns, self.class_count, self.stages_after(fitted))

    def _fit(self, evidence: Evidence) -> Fitted:
        views, prior = self.views, self.prior
        with self.progress.stage("fit the model"):
            return fit(views, prior, evidence, self.class_count, self.settings.trust, self.is_doubted)

    def _from_table(self, nodes: np.ndarray) -> Evidence:
        assert self.table is not None
        classes = np.append(classes_named(self.table.names, self.codebook), NO_ANSWER)
        evidence = Evidence.of(nodes, classes[self.consult(nodes)], self.rounds.done + 1)
        if self.rounds.done:
            return evidence
        checks = Evidence.of(self.given.nodes, classes[self.consult(self.given.nodes)], CHECK)
        return evidence.then(checks.where(checks.labels != NO_ANSWER))

    def ask_about(self, nodes: np.ndarray, number: int) -> None:
        """Put the round of this number to the model, and fit again."""
        settings = self.settings.model_copy(update={"context": self.context})
        reader = Reader(settings, self.characters, self.given, self.codebook.names)
        questioner = LabelQuestioner(self.templates, reader, self.example, self.codebook)
        self.replies = pa.concat_tables([self.replies, self.ask(questioner, nodes, self._shortlists(nodes), number)])
        asked = self.fitted.evidence.asked()
        asked = asked.where(~np.isin(asked.nodes, nodes)).then(
            Evidence.of(nodes, np.full(len(nodes), NO_ANSWER), number)
        )
        some = self.replies.take(row_sample(len(self.replies), _CALIBRATION_ROWS))
        # The liking is measured against a guess at each node's class. The first guess has seen no answer yet.
        for _ in range(2 if settings.calibrate and number == 1 else 1):
            self.liking = np.zeros(self.class_count, np.float32)
            if settings.calibrate:
                guessed = beliefs_of(self.views, partial(by_model, self.fitted.model, 1), array(some, "node"))
                self.liking = fit_liking(some, guessed.best, self.class_count)
            self.fitted = self._fit(self.given.then(calibrated(asked, self.replies, self.liking)))

    def _shortlists(self, nodes: np.ndarray) -> np.ndarray:
        """Where nothing speaks for any class, a shortlist would be a blind one."""
        if self.class_count <= self.settings.shortlist or isinstance(self.prior, EvenPrior):
            return np.broadcast_to(np.arange(self.class_count, dtype=np.int16), (len(nodes), self.class_count))
        likeliest = partial(_with_the_prior, self.fitted.model, self.settings.shortlist)
        offered = beliefs_of(self.views, likeliest, nodes).classes
        if self.always_offered is not None:
            offered[(offered != self.always_offered).all(1), -1] = self.always_offered
        return np.sort(offered, axis=1)

    def _check_what_was_said(self) -> None:
        asked, note = self.fitted.evidence.asked(), self.progress.note
        if self.table and len(strange := asked.nodes[asked.labels == NO_ANSWER]):
            share = f"{len(strange):,} of the {len(asked):,} answers"
            example = self.table.names[self.consult(strange[:1])[0]]
            problem = f"{share} name no class of the codebook, such as {example!r}."
            if 2 * len(strange) > len(asked):
                raise GclrError(problem)
            note(f"{problem} They were left out.")
        if len(self.replies) and (unseen := never_offered(self.replies, self.class_count)):
            note(f"Classes on no node's shortlist: {len(unseen):,}, such as {self.codebook.names[unseen[0]]!r}.")
        if isinstance(self.prior, EvenPrior) and not len(self.given) and not len(asked.answered()):
            raise GclrError(
                "There is nothing to label by: no answers, no given labels, and no word of the codebook is in the "
                "texts. Describe the classes, use a model, or label a few nodes."
            )

    def _given(self, bench: Workbench, settings: LabelSettings) -> Evidence:
        if not (names := bench.graph.label_names) or settings.hide_labels:
            return Evidence.none()
        classes = classes_named(names, self.codebook)
        if strange := [name for name, found in zip(names, classes, strict=True) if found == NO_ANSWER]:
            raise GclrError(
                f"The `label` column has labels that the codebook lacks ({len(strange):,}), such as {strange[0]!r}. "
                "Add them to the codebook, or leave the column out with --hide-labels."
            )
        return Evidence.of(array(bench.given_labels, "node"), classes[array(bench.given_labels, "label")], GIVEN)


def _with_the_prior(model: Model, kept: int, _nodes: np.ndarray, views: Views) -> Beliefs:
    """With the prior beside the model, classes that no answer has named yet stay on offer."""

    def chances(rows: slice) -> np.ndarray:
        return model.probabilities(some := views.take(rows)) + model.prior.probabilities(some)

    return Beliefs.collect(chances, len(views), model.class_count, kept)
