"""One `label` run on a workbench: its checks, its sources of evidence, and which nodes it asks about."""

from dataclasses import asdict, dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from gclr.clustering.diffusion_start import DiffusionStart
from gclr.codebook import read_codebook
from gclr.errors import GclrError
from gclr.feedback.answers import NO_ANSWER
from gclr.feedback.selection import clearer_nodes, select_nodes
from gclr.feedback.trust import Trust
from gclr.graph.beliefs import Beliefs, likeliest
from gclr.graph.views import Views
from gclr.labelling.classifier import Classifier, fit_classifier
from gclr.labelling.decision import Decision, decide
from gclr.labelling.evidence import Evidence, check_codebook, classes_named
from gclr.labelling.questions import ANSWERS, Answerer, question_table
from gclr.labelling.replies import calibrated, fit_prior, never_offered, read_replies
from gclr.labelling.weights import weightings
from gclr.labelling.wording import Wording, class_texts
from gclr.llm.model import Usage
from gclr.llm.templates import file_contents, load_templates, template_files
from gclr.settings import HARDWARE_SETTINGS, LabelSettings
from gclr.storage import Location
from gclr.store import content_key
from gclr.verbal import PROMPT_TEMPLATES
from gclr.verbal.example import read_example
from gclr.verbal.graph_model import links_help
from gclr.verbal.neighbourhoods import neighbourhood
from gclr.verbal.split import Labelled
from gclr.workflows.label_stream import answer_nodes
from gclr.workflows.workbench import Workbench

_RECORDED_NODES = 1000
_FEW_CLASSES = 30  # up to that, the features can tell them all apart, and the graph's own clusters may match them


@dataclass(frozen=True)
class Asking:
    nodes: np.ndarray  # sorted; those that failed too
    answers: Evidence
    usage: Usage = field(default_factory=Usage)
    replies: pa.Table = field(default_factory=ANSWERS.empty_table)  # the model's, row for row with `answers`
    prior: np.ndarray | None = None


class LabelRun:
    """Making one checks everything that can be checked cheaply. The heavy work waits until it is asked for."""

    def __init__(self, bench: Workbench, settings: LabelSettings) -> None:
        self.bench, self.graph, self.settings = bench, bench.graph, settings
        self.codebook = read_codebook(settings.codebook)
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
        """The settings, and the content of whatever they name. Hardware is left out, so a run can move."""
        unnamed = {"codebook", "answers", "example", "templates", *HARDWARE_SETTINGS}
        return content_key(
            "label",
            self.settings.model_dump(mode="json", exclude_defaults=True, exclude=unnamed),
            [spec and (spec.name, spec.revision) for spec in (self.encoder_spec, self.model_spec)],
            self.characters,
            file_contents(template_files(self.settings.templates)),
            self.codebook.to_yaml(),
            self.example,
            self.table and self.table.digest,
        )

    @property
    def most_calls(self) -> int:
        each = 1 + (self.settings.context == "summary") + (self.settings.reasoning != "none")
        return self.budget * each if self.model_spec else 0

    def introduction(self) -> list[str]:
        notes = [f"{self.class_count:,} classes; {len(self.given):,} nodes have a label already."]
        if len(self.given) == len(self.graph):
            notes.append("That is all of them. To label them afresh and score the result, add --hide-labels.")
        if self.table and self.table.unknown_ids:
            notes.append(f"Ignored {self.table.unknown_ids:,} answers whose ids are not in the graph.")
        if self.model_spec and self.budget:
            return [*notes, f"Plan for {self.model_spec.name}: {self.most_calls:,} calls about {self.budget:,} nodes."]
        rows = f"; {self.budget:,} rows of the answers table" if self.table else ""
        return [*notes, f"Plan: no model calls{rows}."]

    @cached_property
    def views(self) -> Views:
        return self.bench.views(self.settings, also_encode=class_texts(self.codebook))

    @cached_property
    def context(self) -> str:
        given = Labelled(self.given.nodes, self.given.said.best)
        return self.settings.context or ("excerpts" if links_help(self.views, given) else "node")

    @cached_property
    def start(self) -> Classifier:
        """The graph model before any answer."""
        views, (wording, every_wording) = self.views, self.wording
        with self.bench.progress.stage("fit the graph model"):
            weights = weightings(Trust(0.0, ""), None, 0, len(self.given), self.class_count)
            return fit_classifier(views, wording, self._nothing, self.given, weights, every_wording=every_wording)

    @cached_property
    def start_beliefs(self) -> Beliefs:
        start, views = self.start, self.views
        return Beliefs.collect(lambda rows: start.probabilities(views, rows), len(self.graph), self.class_count, 4)

    @cached_property
    def wording(self) -> tuple[Evidence, Beliefs | None]:
        """What it says of a sample of the nodes and, if the classes are many, of every node."""
        views = self.views  # first, because it leaves the encoder's vectors in the cache
        with self.bench.progress.stage("compare texts with the codebook"):
            wording = Wording(self.graph, self.codebook, partial(self.bench.vectors, self.settings))
            is_needed = self.class_count > _FEW_CLASSES and len(wording.evidence)
            return wording.evidence, wording.of_every_node(views) if is_needed else None

    def ask(self, parts: Location) -> Asking:
        """The model's answers are kept in `parts` as they come, and those already there count against the budget."""
        if not self.budget:
            return Asking(self._nothing.nodes, self._nothing)
        if self.table:
            return self._consult_table()
        progress, answered = self.bench.progress, read_replies(parts)["node"].to_numpy()
        if len(answered):
            progress.note(f"Resuming: {len(answered):,} of the nodes already have their answer.")
        # Shuffled, so that the first batches are a fair sample of how the model will do.
        picked = np.random.default_rng(self.settings.seed).permutation(self._picked())
        waiting = picked[~np.isin(picked, answered)][: self.budget - len(answered)]
        usage = self._ask_model(waiting, len(answered), picked[:_RECORDED_NODES], parts)
        usage.cached += len(answered)
        replies, prior = read_replies(parts), np.zeros(self.class_count, np.float32)
        if unseen := never_offered(replies, self.class_count):
            example = self.codebook.names[unseen[0]]
            progress.note(f"Classes that were on no node's shortlist: {len(unseen):,}, such as {example!r}.")
        if self.settings.calibrate:
            prior = fit_prior(replies, self.start_beliefs.best[replies["node"].to_numpy()], self.class_count)
        return Asking(np.union1d(answered, waiting), calibrated(replies, prior), usage, replies, prior)

    def decide(self, asking: Asking) -> Decision:
        views, (wording, every_wording) = self.views, self.wording
        if not (len(wording) or len(asking.answers) or len(self.given)):
            raise GclrError(
                "There is nothing to label by: no answers, no given labels, and no word of the codebook is in the "
                "texts. Describe the classes, use a model, or label a few nodes."
            )
        clusters = self._clusters if self.class_count <= min(_FEW_CLASSES, len(self.graph) // 2) else None
        with self.bench.progress.stage("fit the graph model"):
            return decide(views, wording, asking.answers, self.given, self.settings.trust, clusters, every_wording)

    def _picked(self) -> np.ndarray:
        settings, views, beliefs = self.settings, self.views, self.start_beliefs
        with self.bench.progress.stage("pick the nodes"):
            points, candidates = views.coarse(min(self.class_count, 2 * _FEW_CLASSES)), self.candidates
            if settings.query == "cover":
                candidates = clearer_nodes(views, candidates, beliefs.best, self.budget)
            return select_nodes(settings.query, self.budget, candidates, beliefs, points, settings.seed)

    def _consult_table(self) -> Asking:
        assert self.table is not None
        nodes = self._picked()
        said = [self.table.labels[node] for node in nodes.tolist()]
        classes = classes_named(said, self.codebook)
        if len(strange := np.flatnonzero(classes == NO_ANSWER)):
            share = f"{len(strange):,} of the {len(nodes):,} answers"
            problem = f"{share} name no class of the codebook, such as {said[strange[0]]!r}."
            if 2 * len(strange) > len(nodes):
                raise GclrError(problem)
            self.bench.progress.note(f"{problem} They were left out.")
        return Asking(nodes, Evidence.certain(nodes, classes, self.class_count))

    def _ask_model(self, nodes: np.ndarray, answered_before: int, recorded: np.ndarray, parts: Location) -> Usage:
        assert self.model_spec is not None
        settings, engines = self.settings.model_copy(update={"context": self.context}), self.bench.engines
        names, pool = self.codebook.names, engines.pool(self.model_spec, settings)
        shown = {node: names[at] for node, at in zip(self.given.nodes.tolist(), self.given.said.best, strict=True)}
        # Where nothing speaks for any class, a shortlist would be a blind one.
        shortlist = settings.shortlist if len(self.wording[0]) or len(self.given) else self.class_count

        def questions(batch: np.ndarray) -> pa.Table:
            around = [neighbourhood(self.graph, node, settings, self.characters, shown) for node in batch.tolist()]
            offered = np.sort(likeliest(self.start.scores(self.views, batch), shortlist), axis=1)
            return question_table(batch, around, offered, np.isin(batch, recorded))

        model = (pool, asdict(self.model_spec), engines.answers)
        answerer = Answerer(*model, self.templates, settings, self.example, self.codebook, parts)
        with self.bench.progress.stage("ask about nodes"):
            return answer_nodes(nodes, answered_before, questions, answerer, pool, self.bench.progress)

    def _clusters(self) -> np.ndarray:
        with self.bench.progress.stage("find the graph's own clusters"):
            start = DiffusionStart.fit(self.views, self.class_count, self.settings.seed)
            return start.beliefs(self.views, start.weights).best

    def _given(self) -> Evidence:
        labels = self.graph.given_labels
        if labels is None or self.settings.hide_labels:
            return self._nothing
        classes = classes_named(labels, self.codebook)
        if strange := sorted(
            {label for label, found in zip(labels, classes, strict=True) if label and found == NO_ANSWER}
        ):
            raise GclrError(
                f"The `label` column has labels that the codebook lacks ({len(strange):,}), such as {strange[0]!r}. "
                "Add them to the codebook, or leave the column out with --hide-labels."
            )
        return Evidence.certain(np.arange(len(labels)), classes, self.class_count)

    @property
    def _nothing(self) -> Evidence:
        return Evidence.certain(np.array([], int), np.array([], int), self.class_count)
