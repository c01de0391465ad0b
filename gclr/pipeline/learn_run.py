"""One `learn` run on a workbench: its checks, its roles and its labels. Sweeps drive many of these."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gclr.asking.replies import matrix_of
from gclr.asking.selection import Picker, by_model
from gclr.codebook import Codebook, Concept, spoken
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, Model, fit
from gclr.evidence.prior import EvenPrior
from gclr.evidence.table import GIVEN, Evidence
from gclr.io.arrays import array
from gclr.io.readers.labels import load_codebook
from gclr.llm.templates import load_templates
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.descriptions import compose
from gclr.methods.vgrl.enhancer import Enhancer
from gclr.methods.vgrl.example import read_example
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.optimizer import Optimizer
from gclr.methods.vgrl.predictor import Predictor
from gclr.methods.vgrl.prior import adopt_prior
from gclr.methods.vgrl.questioner import KEPT_BY_LEARN, LearnQuestioner
from gclr.methods.vgrl.split import split_labels
from gclr.methods.vgrl.terms import class_terms
from gclr.methods.vgrl.training import Candidate, Step, Training, calibration_count
from gclr.pipeline.base_run import BaseRun, Labels
from gclr.pipeline.workbench import Workbench
from gclr.run.folder import HISTORY
from gclr.run.identity import RunIdentity
from gclr.settings import LearnSettings
from gclr.stages.columns import LearnColumns
from gclr.stages.pick import beliefs_of

_PRIOR_EXAMPLES = 100


class LearnRun(BaseRun[LearnSettings]):
    command, own_files = "learn", (HISTORY,)

    def __init__(self, bench: Workbench, settings: LearnSettings) -> None:
        counts = (settings.labels_per_class, settings.validation_nodes)
        self.split = split = split_labels(bench.graph, bench.given_labels, *counts, settings.seed)
        if not len(split.validation) and settings.step_limit(len(split.names)) and settings.accept == "validated":
            raise GclrError(
                "Every class has one example, which leaves none to validate with. "
                "Label more nodes, or set accept=always."
            )
        examples = [split.fit.nodes[split.fit.classes == index][:_PRIOR_EXAMPLES] for index in range(len(split.names))]
        self._given_codebook = load_codebook(settings.codebook, bench.reading) if settings.codebook else None
        self.prior = adopt_prior(split.names, self._given_codebook, list(map(bench.graph.texts, examples)))
        self.example = read_example(settings.example)
        self.templates = load_templates(PROMPT_TEMPLATES, settings.templates)
        super().__init__(bench, settings)
        self.given, self.class_count = split.learned_from.as_evidence(), len(self.prior.codebook.classes)
        of_optimizer = settings.model_copy(update={"model": settings.optimizer_model or settings.model})
        self.optimizer_spec = bench.engines.spec(of_optimizer)
        self.model = self._optimizer_model = bench.engines.model(settings, self.optimizer_spec)
        if self.optimizer_spec != self.model_spec:
            self._optimizer_model = bench.engines.model(of_optimizer, self.model_spec)
        self.models = [model for model in dict.fromkeys([self.model, self._optimizer_model]) if model is not None]
        self.steps: list[Step] = []
        self.best: Candidate | None = None
        self.asked_nodes = np.array([], int)

    @property
    def identity(self) -> RunIdentity:
        own, codebook = super().identity, self._given_codebook.to_yaml() if self._given_codebook else None
        return replace(own, models=(*own.models, self.optimizer_spec), codebook=codebook, example=self.example)

    @property
    def codebook(self) -> Codebook:
        """With no model to write descriptions, each class's terms stand in where the prior has none."""
        if self.best is not None:
            return self.best.codebook
        cap = self.settings.description_characters
        classes = zip(self.prior.codebook.classes, self._terms, strict=True)
        return Codebook(
            classes=tuple(Concept(name=c.name, description=c.description or compose("", t, cap)) for c, t in classes)
        )

    @property
    def parents(self) -> list[str | None]:
        given = (
            {spoken(each.name): each.parent for each in self._given_codebook.classes} if self._given_codebook else {}
        )
        return [given.get(spoken(name)) for name in self.prior.codebook.names]

    @property
    def step_limit(self) -> int:
        return self.settings.step_limit(len(self.prior.codebook.classes))

    @cached_property
    def context(self) -> str:
        return self.settings.context or (
            "summary" if self._of_fit_labels.leans_on_links(self.views.link_weight) else "node"
        )

    @property
    def call_limits(self) -> tuple[int, int, int]:
        """The most predictions, summaries of neighbours, and revisions of descriptions."""
        settings, checked = self.settings, calibration_count(self.split.fit, self.split.validation)
        batch, steps = min(settings.batch_size, len(self.split.fit)), self.step_limit
        predictions = checked * (steps + 1) + batch * steps + self.budget
        summaries = checked + min(batch * steps, len(self.split.fit)) + self.budget
        merges = min(2 * batch, len(self.prior.codebook.classes)) if settings.summarizer else 0
        return predictions, summaries if settings.context in ("summary", None) else 0, steps * (2 * batch + merges)

    @property
    def most_calls(self) -> int:
        predictions, summaries, revisions = self.call_limits
        return predictions * (1 + (self.settings.reasoning != "none")) + summaries + revisions if self.model else 0

    def learn(self) -> Iterator[Step]:
        """A repeat of the run finds the replies of its finished steps in the cache, and so needs no model for them."""
        if self.model is None:
            return
        assert self._optimizer_model is not None, "the settings allow no optimizer model of `none`"
        terms = self._terms if self.settings.terms else [()] * len(self.prior.codebook.classes)
        is_capable = self.optimizer_spec is not None and (self.optimizer_spec.is_hosted or self.optimizer_spec.on_gpu)
        optimizer = Optimizer(self._optimizer_model, self.templates, self.settings, terms, is_capable)
        roles = (Enhancer(self.graph, self.model, self.templates, self._reader), self._predictor, optimizer)
        training = Training(roles, self.settings, self.split.fit, self.split.validation, self._guess)
        for step, self.best in training.run(self.prior.codebook):  # noqa: B020
            self.steps.append(step)
            yield step

    @cached_property
    def validation_accuracy(self) -> dict[str, float | None]:
        """Once learning has ended."""
        by_graph = self.split.validation.accuracy(self._guess(self.split.validation.nodes))
        return {"llm": self.best.accuracy if self.best else None, "graph": by_graph}

    @property
    def decider(self) -> str:
        """A tie goes to the graph model: the validation nodes chose the codebook, which flatters the predictor."""
        if self.settings.decide != "auto":
            return self.settings.decide
        return "llm" if (self.validation_accuracy["llm"] or 0) > (self.validation_accuracy["graph"] or 0) else "graph"

    @property
    def graph_model(self) -> Model:
        """The one that labels has the validation labels too; the one that is validated had not."""
        return self._of_all_labels.model

    @cached_property
    def label_of_given(self) -> np.ndarray:
        """The class of each of the graph's labels. Those that are none are numbered after the classes."""
        places = {name: place for place, name in enumerate(self.prior.codebook.names)}
        return np.array([places.get(name, self.class_count + at) for at, name in enumerate(self.graph.label_names)])

    def decide(self) -> Labels:
        settings, split = self.settings, self.split
        picker = Picker.of(
            settings.query, settings.seed, self._of_all_labels, partial(by_model, self.graph_model, self.class_count)
        )
        with self.progress.stage("pick the nodes"):
            if self.budget:
                self.asked_nodes = self.pool.pick(self.views, self.asked_nodes[:0], 0, picker, self.budget)
        answered, by_llm = self.predict(self.asked_nodes)
        splits = Evidence.of(self.given.nodes, (np.arange(len(self.given)) >= len(split.fit)).astype(int), GIVEN)
        known = (
            self.graph_model,
            splits,
            self.label_of_given,
            settings.hide_labels,
            self.asked_nodes,
            answered,
            by_llm,
        )
        unstated = self.validation_accuracy["llm"] or 1 / self.class_count
        columns = LearnColumns(*known, self.decider == "llm", unstated, settings.is_hosted)
        return self.label_every_node(columns, self.class_count, self.stages_after(columns))

    def predict(self, nodes: np.ndarray) -> tuple[Evidence, Beliefs]:
        """The predictor's answers about those of the sorted `nodes` that it did not fail on."""
        if not len(nodes):
            return Evidence.none(), Beliefs.empty(0, self.class_count, KEPT_BY_LEARN)
        assert self.best is not None, "the predictor needs a codebook: learn first"
        codebook, prior = self.best.codebook, self.best.predictions.prior
        questioner = LearnQuestioner(self.templates, self._reader, self.example, codebook, prior)
        replies = self.ask(questioner, nodes, np.empty((len(nodes), 0), int), codebook.to_yaml(), prior.tolist())
        kept = min(self.class_count, KEPT_BY_LEARN)
        beliefs = Beliefs(matrix_of(replies, "offered", kept), matrix_of(replies, "scores", kept), self.class_count)
        return Evidence.of(array(replies, "node"), beliefs.best, 1, beliefs.confidence), beliefs

    @cached_property
    def _reader(self) -> Reader:
        settings = self.settings.model_copy(update={"context": self.context})
        return Reader(settings, self.characters, self.split.fit.as_evidence(), self.split.names)

    @property
    def _predictor(self) -> Predictor:
        assert self.model is not None
        return Predictor(self.model, self.templates, self.settings, self.example)

    @cached_property
    def _of_fit_labels(self) -> Model:
        """It has seen no validation label."""
        return self._fit(self.split.fit.as_evidence()).model

    @cached_property
    def _of_all_labels(self) -> Fitted:
        return self._fit(self.given)

    def _fit(self, labelled: Evidence) -> Fitted:
        views = self.views
        with self.progress.stage("fit the model"):
            return fit(views, EvenPrior(self.class_count), labelled, self.class_count)

    def _guess(self, nodes: np.ndarray) -> np.ndarray:
        return beliefs_of(self.views, partial(by_model, self._of_fit_labels, 1), nodes).best

    @cached_property
    def _terms(self) -> list[tuple[str, ...]]:
        sample = self.views.sample.take(slice(self.views.sample.core))
        return class_terms(self.graph, self.split.fit, self._of_fit_labels.beliefs(sample, 1))
