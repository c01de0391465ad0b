"""One `label` run on a workbench: its checks, its sources of evidence, and its rounds."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gclr.asking.classes import check_codebook, classes_named
from gclr.asking.questions import ANSWERS, Answerer, question_table
from gclr.asking.replies import calibrated, fit_liking, never_offered, read_replies
from gclr.asking.rounds import Rounds
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs, likeliest
from gclr.evidence.model import Fitted, Model, fit
from gclr.evidence.prior import EvenPrior, Prior, WordingPrior
from gclr.evidence.table import CHECK, GIVEN, NO_ANSWER, Evidence
from gclr.io.caches import open_store
from gclr.io.readers.labels import load_codebook
from gclr.io.storage import Location
from gclr.llm.model import Usage
from gclr.llm.tally import Tally
from gclr.llm.templates import file_contents, load_templates, template_files
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.example import read_example
from gclr.methods.vgrl.neighbourhoods import neighbourhood
from gclr.pipeline.label_stream import answer_nodes
from gclr.pipeline.workbench import Workbench
from gclr.run.folder import PICKS
from gclr.run.identity import run_identity
from gclr.settings import HARDWARE_SETTINGS, LabelSettings
from gclr.views.linalg import row_sample
from gclr.views.views import GraphViews
from gclr.views.wording import class_texts

KEPT_CLASSES = 8  # for each node: its likeliest
_RECORDED_NODES = 1000
_WORDING_SAMPLE = 30_000


@dataclass
class Asking:
    """How far a run has come."""

    fitted: Fitted
    rounds: Rounds
    usage: Usage = field(default_factory=Usage)
    last_error: str | None = None
    replies: pa.Table = field(default_factory=ANSWERS.empty_table)  # the model's
    liking: np.ndarray | None = None  # the model's, for each class's name

    @property
    def asked(self) -> Evidence:
        return self.fitted.evidence.asked()


class LabelRun:
    """Making one checks everything that can be checked cheaply. The heavy work waits until it is asked for."""

    def __init__(self, bench: Workbench, settings: LabelSettings) -> None:
        self.bench, self.graph, self.settings = bench, bench.graph, settings
        self.codebook = load_codebook(settings.codebook, bench.reading)
        check_codebook(self.codebook)
        self.class_count = len(self.codebook.classes)
        self.given = self._given()
        self.table = bench.answer_table(settings.answers) if settings.answers else None
        self.example = read_example(settings.example)
        self.templates = load_templates(PROMPT_TEMPLATES, settings.templates)
        self.encoder_spec, self.model_spec = bench.encoder_spec(settings), bench.engines.spec(settings)
        self.characters = settings.characters_read(bool(self.model_spec and self.model_spec.on_gpu))

    @cached_property
    def candidates(self) -> np.ndarray:
        return np.setdiff1d(self.table.candidates if self.table else self.graph.nodes_with_text(), self.given.nodes)

    @property
    def budget(self) -> int:
        most = self.settings.budget_for(len(self.graph))
        return min(most, len(self.candidates)) if self.table or self.model_spec else 0

    @property
    def fingerprint(self) -> str:
        """Hardware is left out, so a run can move."""
        return run_identity(
            self.settings,
            {"codebook", "answers", "example", "templates", *HARDWARE_SETTINGS},
            (self.encoder_spec, self.model_spec),
            self.characters,
            file_contents(template_files(self.settings.templates)),
            self.codebook.to_yaml(),
            self.example,
            self.table and self.table.digest,
        )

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
    def views(self) -> GraphViews:
        texts = class_texts(self.codebook)
        views = self.bench.views(self.settings, also_encode=texts)
        with self.bench.progress.stage("compare texts with the codebook"):
            return replace(views, likeness=self.bench.likeness(self.settings, texts, self._sample))

    @cached_property
    def prior(self) -> Prior:
        if self.views.likeness is None:
            return EvenPrior(self.class_count)
        with self.bench.progress.stage("compare texts with the codebook"):
            return WordingPrior.fit(self.views, self._sample, self.settings.seed)

    @cached_property
    def start(self) -> Fitted:
        """The model before any answer."""
        return self._fit(self.given)

    @cached_property
    def start_beliefs(self) -> Beliefs:
        return self.start.model.beliefs(self.views, 1)

    @cached_property
    def context(self) -> str:
        return self.settings.context or ("excerpts" if self.start.model.leans_on_links(self.views) else "node")

    def ask(self, parts: Location) -> Asking:
        """A model's replies are kept beside `parts` as they come, and those already there are not asked for again."""
        memory = open_store(parts.parent, PICKS) if self.model_spec else None
        rounds = Rounds(self.settings, self.budget, self.candidates, self.class_count, self._is_doubted, memory)
        asking = Asking(self.start, rounds)
        while rounds.left:
            with self.bench.progress.stage("pick the nodes"):
                model = asking.fitted.model
                nodes = rounds.pick(self.views, asking.fitted, lambda at: model.beliefs(self.views, KEPT_CLASSES, at))  # noqa: B023
            if self.table:
                asking.fitted = self._fit(self._consult_table(asking.fitted.evidence, nodes, rounds.done + 1))
            else:
                self._ask_model(asking, nodes, parts.parent / f"{parts.name}-{rounds.done + 1}")
            rounds.end_round(asking.fitted)
        self._check_what_was_said(asking)
        return asking

    def skipped(self, asking: Asking) -> list[str]:
        """The ids of the nodes that the model gave no answer for."""
        nodes = asking.asked.nodes[asking.asked.labels == NO_ANSWER] if self.model_spec else ()
        return [self.graph.ids[node] for node in nodes]

    def decide(self, asking: Asking) -> Beliefs:
        with self.bench.progress.stage("label every node"):
            return asking.fitted.decide(self.views, KEPT_CLASSES)

    def _fit(self, evidence: Evidence) -> Fitted:
        views, prior = self.views, self.prior
        with self.bench.progress.stage("fit the model"):
            return fit(views, prior, evidence, self.class_count, self.settings.trust, self._is_doubted)

    def _consult_table(self, evidence: Evidence, nodes: np.ndarray, round_number: int) -> Evidence:
        assert self.table is not None
        evidence = evidence.then(Evidence.of(nodes, classes_named(self.table.said(nodes), self.codebook), round_number))
        if round_number == 1:
            both = np.intersect1d(self.table.candidates, self.given.nodes)
            checks = Evidence.of(both, classes_named(self.table.said(both), self.codebook), CHECK)
            evidence = evidence.then(checks.where(checks.labels != NO_ANSWER))
        return evidence

    def _ask_model(self, asking: Asking, picked: np.ndarray, parts: Location) -> None:
        before, answered = asking.fitted, read_replies(parts)["node"].to_numpy()
        if 0 < len(answered) < len(picked):
            self.bench.progress.note(
                f"Resuming: {len(answered):,} nodes of round {asking.rounds.done + 1} have their answer."
            )
        # Shuffled, so that the first batches are a fair sample of how the model will do.
        picked = np.random.default_rng(self.settings.seed).permutation(picked)
        waiting = picked[~np.isin(picked, answered)]
        recorded = picked[: max(_RECORDED_NODES - len(asking.asked), 0)]
        done, tally = (
            len(asking.asked) + len(answered),
            Tally(bool(self.settings.endpoint), len(asking.replies) + len(answered)),
        )
        usage, error = self._stream(before.model, waiting, done, tally, recorded, parts)
        asking.usage, asking.last_error = asking.usage + usage + Usage(cached=len(answered)), error or asking.last_error
        asking.replies = pa.concat_tables([asking.replies, read_replies(parts)])
        nodes = np.sort(picked)
        asked = asking.asked.then(Evidence.of(nodes, np.full(len(nodes), NO_ANSWER), asking.rounds.done + 1))
        # The liking is measured against a guess at each node's class. The first guess has seen no answer yet.
        for _ in range(2 if self.settings.calibrate and not asking.rounds.done else 1):
            asking.liking = np.zeros(self.class_count, np.float32)
            if self.settings.calibrate:
                guessed = asking.fitted.model.beliefs(self.views, 1, asking.replies["node"].to_numpy()).best
                asking.liking = fit_liking(asking.replies, guessed, self.class_count)
            asking.fitted = self._fit(self.given.then(calibrated(asked, asking.replies, asking.liking)))

    def _stream(
        self, model: Model, nodes: np.ndarray, done: int, tally: Tally, recorded: np.ndarray, parts: Location
    ) -> tuple[Usage, str | None]:
        assert self.model_spec is not None
        settings, engines = self.settings.model_copy(update={"context": self.context}), self.bench.engines
        names, pool = self.codebook.names, engines.pool(self.model_spec, settings)
        shown = {node: names[at] for node, at in zip(self.given.nodes.tolist(), self.given.labels, strict=True)}
        # Where nothing speaks for any class, a shortlist would be a blind one.
        is_blind = isinstance(self.prior, EvenPrior)
        shortlist = self.class_count if is_blind else settings.shortlist

        def questions(batch: np.ndarray) -> pa.Table:
            around = [neighbourhood(self.graph, node, settings, self.characters, shown) for node in batch.tolist()]
            # With the prior beside it, classes that no answer has named yet stay on offer.
            chances = model.probabilities(self.views, batch) + self.prior.probabilities(self.views, batch)
            offered = np.sort(likeliest(chances, shortlist), axis=1)
            return question_table(batch, around, offered, np.isin(batch, recorded))

        asked = (pool, self.model_spec.identity, engines.answers, tally)
        answerer = Answerer(*asked, self.templates, settings, self.example, self.codebook, parts)
        with self.bench.progress.stage("ask about nodes"):
            return answer_nodes(nodes, done, self.budget, questions, answerer, pool, self.bench.progress)

    def _check_what_was_said(self, asking: Asking) -> None:
        asked, note = asking.asked, self.bench.progress.note
        if self.table and len(strange := asked.nodes[asked.labels == NO_ANSWER]):
            share = f"{len(strange):,} of the {len(asked):,} answers"
            problem = f"{share} name no class of the codebook, such as {self.table.said(strange[:1])[0]!r}."
            if 2 * len(strange) > len(asked):
                raise GclrError(problem)
            note(f"{problem} They were left out.")
        if len(asking.replies) and (unseen := never_offered(asking.replies, self.class_count)):
            note(f"Classes on no node's shortlist: {len(unseen):,}, such as {self.codebook.names[unseen[0]]!r}.")
        if isinstance(self.prior, EvenPrior) and not len(self.given) and not len(asked.answered()):
            raise GclrError(
                "There is nothing to label by: no answers, no given labels, and no word of the codebook is in the "
                "texts. Describe the classes, use a model, or label a few nodes."
            )

    def _given(self) -> Evidence:
        labels = self.graph.given_labels
        if labels is None or self.settings.hide_labels:
            return Evidence.none()
        classes = classes_named(labels, self.codebook)
        if strange := sorted(
            {label for label, found in zip(labels, classes, strict=True) if label and found == NO_ANSWER}
        ):
            raise GclrError(
                f"The `label` column has labels that the codebook lacks ({len(strange):,}), such as {strange[0]!r}. "
                "Add them to the codebook, or leave the column out with --hide-labels."
            )
        return Evidence.of(np.arange(len(labels)), classes, GIVEN).where(classes != NO_ANSWER)

    @property
    def _is_doubted(self) -> bool:
        return self.model_spec is not None and self.model_spec.is_weak

    @cached_property
    def _sample(self) -> np.ndarray:
        nodes = self.graph.nodes_with_text()
        return nodes[row_sample(len(nodes), _WORDING_SAMPLE)]
