"""One `label` run on a workbench: its checks, its sources of evidence, and its rounds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gclr.asking.classes import check_codebook, sets_named
from gclr.asking.questions import SCORES
from gclr.asking.replies import calibrated, fit_liking, listed, never_offered
from gclr.asking.rounds import Rounds
from gclr.asking.selection import by_model
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, Model, fit
from gclr.evidence.prior import EvenPrior, Prior, WordingPrior
from gclr.evidence.table import CHECK, GIVEN, NO_ANSWER, Evidence
from gclr.io.arrays import array
from gclr.io.readers.labels import load_codebook
from gclr.io.spreadsheet import SEPARATOR
from gclr.llm.prompt import Templates
from gclr.llm.templates import load_templates
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.bundles import MOST_CLASSES, Bundler
from gclr.methods.vgrl.example import read_example
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.questioner import LabelQuestioner, MultiLabelQuestioner
from gclr.pipeline.base_run import BaseRun, Labels
from gclr.pipeline.viewing import wording_sample
from gclr.pipeline.workbench import Workbench
from gclr.run.evidence_file import EVIDENCE
from gclr.run.identity import RunIdentity
from gclr.settings import LabelSettings
from gclr.stages.columns import KEPT_CLASSES, Decider, LabelColumns
from gclr.stages.pick import beliefs_of
from gclr.stages.predict import Decision, Twins
from gclr.stages.views import ShardedViews
from gclr.views.linalg import row_sample
from gclr.views.views import Views
from gclr.views.wording import class_texts

_CALIBRATION_ROWS = 20_000


class LabelRun(BaseRun[LabelSettings]):
    command, own_files, recorded_nodes = "label", (EVIDENCE,), 1000

    def __init__(self, bench: Workbench, settings: LabelSettings) -> None:
        codebook = load_codebook(settings.codebook, bench.reading)
        self.codebook = codebook.with_other(settings.other.strip()) if settings.other else codebook
        check_codebook(self.codebook, settings.multi_label)
        given = self._given(bench, settings)
        self.example = read_example(settings.example)
        self.templates = load_templates(PROMPT_TEMPLATES, settings.templates)
        super().__init__(bench, settings)
        self.given = given
        self.replies = SCORES.empty_table()  # the model's
        self.liking: np.ndarray | None = None  # the model's, for each class's name
        self.checked = self._evidence(np.array([], int), [], 1)  # the answers of a proof, which are not learned from

    @property
    def class_count(self) -> int:
        return len(self.codebook.classes)

    @property
    def asked(self) -> Evidence:
        return self.fitted.evidence.asked().then(self.checked)

    @property
    def spent(self) -> int:
        return int((self.asked.nodes < len(self.graph)).sum())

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
        if self.settings.target:
            source = self.model_spec.name if self.model_spec else "the table"
            goal = f"until {100 * self.settings.target:g}% of the labels are proven to equal its answers"
            weak = " It is known to be weak, so those may be worse than the labels without it." * self.is_doubted
            return [*notes, f"Plan: ask {source} about up to {self.budget:,} nodes, {goal}.{weak}"]
        if self.model_spec and self.budget:
            calls = f"up to {self.most_calls:,} calls about {self.budget:,} nodes"
            calls = f"ask about up to {self.budget:,} nodes, short ones several in a call" if self.bundler else calls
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

    def ask_a_round(self, again: np.ndarray | None = None, size: int | None = None) -> None:
        nodes = self.pick(self.rounds, self.fitted, partial(by_model, self.fitted.model, KEPT_CLASSES), size)
        if self.table:
            checks = Evidence.none() if self.rounds.done else self._from_table(self.given.nodes, CHECK)
            said = self._from_table(nodes, self.rounds.done + 1).then(checks.where(checks.labels != NO_ANSWER))
            self.fitted = self._fit(self.fitted.evidence.then(said))
        else:
            self.ask_about(nodes if again is None else np.union1d(nodes, again), self.rounds.done + 1)
        self.rounds.end_round(self.fitted)

    def check(self, nodes: np.ndarray) -> Evidence:
        """Ask about these, as a round of their own, and leave the model as it is."""
        self.rounds.done += 1
        in_order, number = np.sort(nodes), self.rounds.done
        if self.table:
            said = self._from_table(in_order, number)
        else:
            said = self._read(self._evidence(in_order, [None] * len(nodes), number), self._replies(in_order, number))
        self.checked = self.checked.then(said)
        return said.where(said.rows_of(nodes))

    def learn_from_checks(self) -> None:
        self.fitted = self._fit(self.fitted.evidence.then(self.checked))
        self.checked = self.checked.where(np.array([], int))

    def decider(self) -> Decider:
        """A table may say different things of twins, and a model does not."""
        checked = self.checked.answered()
        twins = Twins.of(self.views, checked, are_followed=self.table is None)
        return Decider(self.fitted, Twins.of(self.views, self.fitted.settled), checked, twins)

    def columns(self) -> Decision:
        settings, known = self.settings, (self.decider(), self.start.model, self.given, self.asked)
        return LabelColumns(*known, settings.min_confidence, settings.asked_source, settings.is_hosted)

    def decide(self) -> Labels:
        self._check_what_was_said()
        return self.label_every_node(self.columns(), self.class_count, self.stages_after(self.fitted, self.checked))

    def _fit(self, evidence: Evidence) -> Fitted:
        views, prior, other = self.views, self.prior, self.codebook.other
        with self.progress.stage("fit the model"):
            return fit(views, prior, evidence, self.class_count, self.settings.trust, self.is_doubted, other=other)

    def _evidence(self, nodes: np.ndarray, labels: Sequence[str | None], number: int) -> Evidence:
        return Evidence.of(nodes, sets_named(labels, self.codebook, self.settings.multi_label), number)

    def _from_table(self, nodes: np.ndarray, number: int) -> Evidence:
        assert self.table is not None
        sets = sets_named([*self.table.names, None], self.codebook, self.settings.multi_label)
        return Evidence.of(nodes, sets[self.consult(nodes)], number)

    def ask_about(self, nodes: np.ndarray, number: int) -> None:
        """Put the round of this number to the model, and fit again."""
        self._replies(nodes, number)
        evidence = self.fitted.evidence.where(~np.isin(self.fitted.evidence.nodes, nodes))
        evidence = evidence.then(self._evidence(nodes, [None] * len(nodes), number))
        some = self.replies.take(row_sample(len(self.replies), _CALIBRATION_ROWS))
        calibrates = self.settings.calibrate and not self.settings.multi_label
        # The liking is measured against a guess at each node's class. The first guess has seen no answer yet.
        for _ in range(2 if calibrates and number == 1 else 1):
            self.liking = np.zeros(self.class_count, np.float32)
            if calibrates:
                guessed = beliefs_of(self.views, partial(by_model, self.fitted.model, 1), array(some, "node"))
                self.liking = fit_liking(some, guessed.best, self.class_count)
            self.fitted = self._fit(self._read(evidence, self.replies))

    def questioner(self) -> LabelQuestioner | MultiLabelQuestioner:
        settings = self.settings.model_copy(update={"context": self.context})
        reader = Reader(settings, self.characters, self.given, self.codebook.names)
        roles = (self.templates, reader, self.example, self.codebook)
        return MultiLabelQuestioner(*roles) if settings.multi_label else LabelQuestioner(*roles, self.bundler)

    @property
    def bundler(self) -> Bundler | None:
        """Our own engines keep the codebook computed, so they would gain nothing."""
        settings = self.settings
        needs_single_calls = settings.calibrate or settings.word_weight or settings.reasoning != "none"
        if not settings.is_hosted or needs_single_calls or settings.multi_label or settings.documents_per_call == 1:
            return None
        if self.class_count > MOST_CLASSES or self.templates.is_replaced("predict"):
            return None
        return Bundler(self.templates, settings.about, self.codebook, settings.documents_per_call)

    def _replies(self, nodes: np.ndarray, number: int) -> pa.Table:
        replies = self.ask(self.questioner(), nodes, self._shortlists(nodes), number)
        self.replies = pa.concat_tables([self.replies, replies])
        return replies

    def _read(self, asked: Evidence, replies: pa.Table) -> Evidence:
        assert self.liking is not None
        return listed(asked, replies) if self.settings.multi_label else calibrated(asked, replies, self.liking)

    def _shortlists(self, nodes: np.ndarray) -> np.ndarray:
        """Where nothing speaks for any class, a shortlist would be a blind one."""
        if self.class_count <= self.settings.shortlist or isinstance(self.prior, EvenPrior):
            return np.broadcast_to(np.arange(self.class_count, dtype=np.int16), (len(nodes), self.class_count))
        likeliest = partial(_with_the_prior, self.fitted.model, self.settings.shortlist)
        offered = beliefs_of(self.views, likeliest, nodes).classes
        if (other := self.codebook.other) is not None:
            offered[(offered != other).all(1), -1] = other
        return np.sort(offered, axis=1)

    def _check_what_was_said(self) -> None:
        asked, note = self.asked.where(self.asked.nodes < len(self.graph)), self.progress.note
        if self.table and len(strange := asked.nodes[asked.labels == NO_ANSWER]):
            share = f"{len(strange):,} of the {len(asked):,} answers"
            example = self.table.names[self.consult(strange[:1])[0]]
            problem = f"{share} name no class of the codebook, such as {example!r}."
            problem += " For several labels in a cell, add --multi-label." * self._may_be_several(example)
            if self.settings.target is not None:
                raise GclrError(f"{problem} No label can equal those, so for a target, add the class or drop the rows.")
            if 2 * len(strange) > len(self.asked):
                raise GclrError(problem)
            note(f"{problem} They were left out.")
        if len(self.replies) and (unseen := never_offered(self.replies, self.class_count)):
            note(f"Classes on no node's shortlist: {len(unseen):,}, such as {self.codebook.names[unseen[0]]!r}.")
        if isinstance(self.prior, EvenPrior) and not (self.fitted.evidence.labels != NO_ANSWER).any():
            raise GclrError(
                "There is nothing to label by: no answers, no given labels, and no word of the codebook is in the "
                "texts. Describe the classes, use a model, or label a few nodes."
            )

    def _may_be_several(self, label: str) -> bool:
        return SEPARATOR in label and int(sets_named([label], self.codebook, True)[0, 0]) != NO_ANSWER

    def _given(self, bench: Workbench, settings: LabelSettings) -> Evidence:
        names = [] if settings.hide_labels else bench.graph.label_names
        sets = sets_named(names, self.codebook, settings.multi_label)
        if not names:
            return Evidence.of(np.array([], int), sets)
        if strange := [name for name, found in zip(names, sets[:, 0], strict=True) if found == NO_ANSWER]:
            several = "add --multi-label, " * self._may_be_several(strange[0])
            raise GclrError(
                f"The `label` column has labels that the codebook lacks ({len(strange):,}), such as {strange[0]!r}. "
                f"Add them to the codebook, {several}or leave the column out with --hide-labels."
            )
        return Evidence.of(array(bench.given_labels, "node"), sets[array(bench.given_labels, "label")], GIVEN)


def _with_the_prior(model: Model, kept: int, _nodes: np.ndarray, views: Views) -> Beliefs:
    """With the prior beside the model, classes that no answer has named yet stay on offer."""

    def chances(rows: slice) -> np.ndarray:
        return model.probabilities(some := views.take(rows)) + model.prior.probabilities(some)

    return Beliefs.collect(chances, len(views), model.class_count, kept)
