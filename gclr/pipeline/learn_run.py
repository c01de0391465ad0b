"""One `learn` run on a workbench: its checks, its roles and its labels. Sweeps drive many of these."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from gclr.asking.selection import select_nodes
from gclr.codebook import Codebook, Concept
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Model, fit
from gclr.evidence.prior import EvenPrior
from gclr.evidence.regression import MOST_LANDMARKS
from gclr.evidence.table import GIVEN, Evidence
from gclr.io.readers.labels import load_codebook
from gclr.llm.model import LanguageModel, Usage
from gclr.llm.templates import file_contents, load_templates, template_files
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.descriptions import compose
from gclr.methods.vgrl.enhancer import Enhancer
from gclr.methods.vgrl.example import read_example
from gclr.methods.vgrl.labelling import Labelling, choose_decider
from gclr.methods.vgrl.optimizer import Optimizer
from gclr.methods.vgrl.predictor import Predictions, Predictor
from gclr.methods.vgrl.prior import adopt_prior
from gclr.methods.vgrl.split import Labelled, split_labels
from gclr.methods.vgrl.terms import class_terms
from gclr.methods.vgrl.training import Candidate, Step, Training, calibration_count
from gclr.pipeline.workbench import Workbench
from gclr.run.identity import run_identity
from gclr.settings import SCALING_SETTINGS, LearnSettings
from gclr.views.linalg import row_blocks

_PRIOR_EXAMPLES = 100


class LearnRun:
    """Making one checks everything that can be checked cheaply. The heavy work waits until it is asked for."""

    def __init__(self, bench: Workbench, settings: LearnSettings) -> None:
        self.bench, self.graph, self.settings = bench, bench.graph, settings
        self.split = split = split_labels(
            self.graph, settings.labels_per_class, settings.validation_nodes, settings.seed
        )
        if not len(split.validation) and settings.step_limit(len(split.names)) and settings.accept == "validated":
            raise GclrError(
                "Every class has one example, which leaves none to validate with. "
                "Label more nodes, or set accept=always."
            )
        examples = [split.fit.nodes[split.fit.classes == index][:_PRIOR_EXAMPLES] for index in range(len(split.names))]
        self._given_codebook = load_codebook(settings.codebook, bench.reading) if settings.codebook else None
        self.prior = adopt_prior(split.names, self._given_codebook, list(map(self.graph.texts, examples)))
        self.example = read_example(settings.example)
        self.templates = load_templates(PROMPT_TEMPLATES, settings.templates)
        self.encoder_spec = bench.encoder_spec(settings)
        of_optimizer = settings.model_copy(update={"model": settings.optimizer_model or settings.model})
        self.model_spec, self.optimizer_spec = bench.engines.spec(settings), bench.engines.spec(of_optimizer)
        self.model = self._optimizer_model = bench.engines.model(settings, self.optimizer_spec)
        if self.optimizer_spec != self.model_spec:
            self._optimizer_model = bench.engines.model(of_optimizer, self.model_spec)
        self.characters = settings.characters_read(bool(self.model_spec and self.model_spec.on_gpu))
        self.steps: list[Step] = []
        self.best: Candidate | None = None
        self.asked_nodes = np.array([], int)

    @property
    def fingerprint(self) -> str:
        """The number of engines may change."""
        settings, specs = self.settings, (self.encoder_spec, self.model_spec, self.optimizer_spec)
        unnamed = {"codebook", "example", "templates", *SCALING_SETTINGS}
        return run_identity(
            settings,
            unnamed,
            specs,
            file_contents(template_files(settings.templates)),
            self._given_codebook and self._given_codebook.to_yaml(),
            self.example,
        )

    @property
    def models(self) -> list[LanguageModel]:
        return [model for model in dict.fromkeys([self.model, self._optimizer_model]) if model is not None]

    @property
    def usage(self) -> Usage:
        return sum((model.usage for model in self.models), Usage())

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
    def step_limit(self) -> int:
        return self.settings.step_limit(len(self.prior.codebook.classes))

    @cached_property
    def context(self) -> str:
        views = self.bench.views(self.settings)
        return self.settings.context or ("summary" if self._of_fit_labels.leans_on_links(views) else "node")

    @cached_property
    def budget(self) -> int:
        return 0 if self.model is None else min(self.settings.budget_for(len(self.graph)), len(self._askable))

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
        optimizer = Optimizer(self._optimizer_model, self.templates, self.settings, terms)
        roles, guessed = (self.enhancer, self._predictor, optimizer), self._fit_only.argmax(1)
        training = Training(roles, self.settings, self.split.fit, self.split.validation, guessed)
        for step, self.best in training.run(self.prior.codebook):  # noqa: B020
            self.steps.append(step)
            yield step

    def predict(self, nodes: np.ndarray) -> Predictions:
        assert self.best is not None, "the predictor needs a codebook: learn first"
        return self._predictor.predict(self.best.codebook, self.enhancer.read(nodes), self.best.predictions.prior)

    def label(self) -> Labelling:
        """The graph model that labels has the validation labels too; the one that is validated had not."""
        settings, split, views = self.settings, self.split, self.bench.views(self.settings)
        graph_model = self._fit(split.learned_from)
        by_graph = self._probabilities(graph_model)
        self.asked_nodes = asked = select_nodes(
            settings.query,
            self.budget,
            self._askable,
            lambda nodes: Beliefs.of(by_graph[nodes]),
            partial(views.coarse, 0),
            settings.seed,
        )
        with self.bench.progress.stage("ask the predictor"):
            by_llm = self.predict(asked) if len(asked) else None
        accuracy = {
            "llm": self.best.accuracy if self.best else None,
            "graph": split.validation.accuracy(self._fit_only[split.validation.nodes].argmax(1)),
        }
        return Labelling(graph_model, by_graph, asked, by_llm, accuracy, choose_decider(settings.decide, accuracy))

    @cached_property
    def enhancer(self) -> Enhancer:
        assert self.model is not None
        fit = self.split.fit
        fit_labels = {
            node: self.split.names[index] for node, index in zip(fit.nodes.tolist(), fit.classes, strict=True)
        }
        settings = self.settings.model_copy(update={"context": self.context})
        return Enhancer(self.graph, self.model, self.templates, settings, self.characters, fit_labels)

    @property
    def _predictor(self) -> Predictor:
        assert self.model is not None
        return Predictor(self.model, self.templates, self.settings, self.example)

    @cached_property
    def _askable(self) -> np.ndarray:
        return np.setdiff1d(self.graph.nodes_with_text(), self.split.learned_from.nodes)

    @cached_property
    def _fit_only(self) -> np.ndarray:
        """Every node's class probabilities by a graph model that has seen no validation label."""
        return self._probabilities(self._of_fit_labels)

    @cached_property
    def _of_fit_labels(self) -> Model:
        return self._fit(self.split.fit)

    def _fit(self, labelled: Labelled) -> Model:
        views, count = self.bench.views(self.settings), len(self.prior.codebook.classes)
        return fit(views, EvenPrior(count), Evidence.of(labelled.nodes, labelled.classes, GIVEN), count).model

    def _probabilities(self, model: Model) -> np.ndarray:
        views = self.bench.views(self.settings)
        return np.vstack([model.probabilities(views, rows) for rows in row_blocks(len(views), MOST_LANDMARKS)])

    @cached_property
    def _terms(self) -> list[tuple[str, ...]]:
        return class_terms(self.graph, self.split.fit, self._fit_only)
