"""One `cluster` run on a workbench: its checks, its source of answers and its names. Sweeps drive many of these."""

import inspect
from functools import cached_property
from pathlib import Path

import numpy as np

from gclr.asking.answer_table import AnswerTable
from gclr.clustering.gnn.registry import network_class
from gclr.codebook import Codebook, Concept
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.llm.model import Usage
from gclr.llm.templates import file_contents, load_templates, template_files
from gclr.methods.gclr import PROMPT_TEMPLATES
from gclr.methods.gclr.final_names import named_by_table, still_fitting
from gclr.methods.gclr.naming import Namer, complete_codebook
from gclr.methods.gclr.profiles import Profile, profile_clusters
from gclr.methods.gclr.questions import Questioner, calls_per_node
from gclr.methods.gclr.refinement import Refinement
from gclr.pipeline.workbench import Workbench
from gclr.run.identity import run_identity
from gclr.settings import BUILT_IN_METHODS, SCALING_SETTINGS, ClusterSettings


class ClusterRun:
    """Making one checks everything that can be checked cheaply. The heavy work waits until it is asked for."""

    def __init__(self, bench: Workbench, settings: ClusterSettings) -> None:
        self.bench, self.graph, self.settings = bench, bench.graph, settings
        if settings.k is not None and settings.k > len(self.graph):
            raise GclrError(f"k is {settings.k}, but the graph has only {len(self.graph):,} nodes.")
        self.table = bench.answer_table(settings.answers) if settings.answers else None
        self._templates = load_templates(PROMPT_TEMPLATES, settings.templates)
        self._own_network = None if settings.method in BUILT_IN_METHODS else network_class(settings.method)
        self.encoder_spec = bench.encoder_spec(settings)
        self.model_spec = bench.engines.spec(settings)
        self.model = bench.engines.model(settings)
        self.asked_nodes = np.array([], int)
        self.questioner: Questioner | None = None

    @property
    def fingerprint(self) -> str:
        """The number of engines may change."""
        settings = self.settings
        files = template_files(settings.templates)
        if self._own_network and (source := getattr(inspect.getmodule(self._own_network), "__file__", None)):
            files.append(Path(source))
        return run_identity(
            settings,
            {"answers", "templates", *SCALING_SETTINGS},
            (self.encoder_spec, self.model_spec),
            file_contents(files),
            self.table and self.table.digest,
        )

    @cached_property
    def candidates(self) -> np.ndarray:
        return self.table.candidates if self.table else self.graph.nodes_with_text()

    @cached_property
    def refinement(self) -> Refinement:
        views, start = self.bench.views(self.settings), self.bench.start(self.settings)
        is_doubted = self.table is None and self.model_spec is not None and self.model_spec.is_weak
        return Refinement(views, start, self.settings, self.budget, self.candidates, is_doubted)

    @property
    def budget(self) -> int:
        return min(self.settings.budget_for(len(self.graph)), len(self.candidates)) if self.table or self.model else 0

    @property
    def rounds_left(self) -> int:
        return self.refinement.rounds.left

    @property
    def usage(self) -> Usage:
        return self.model.usage if self.model else Usage()

    @property
    def most_calls(self) -> int:
        """About nodes; those for the names come on top."""
        return 0 if self.table else self.budget * calls_per_node(self.settings)

    def naming_calls(self, k: int) -> int:
        """At most: clusters that feedback changes are named again."""
        renamed = self.most_calls > 0 and self.settings.prompt == "concepts"
        return (1 if self.settings.batch else 3 if self.settings.refine_names else 2) * k * (1 + renamed)

    def plan(self) -> str:
        asked, k = self.budget, self.refinement.k
        naming = f"up to {self.naming_calls(k)} calls to name the clusters"
        if self.model_spec is None:
            return (
                f"Plan: no model calls; {asked:,} rows of the answers table." if self.table else "Plan: no model calls."
            )
        if self.table or not asked:
            return f"Plan for {self.model_spec.name}: {naming}."
        questions = f"up to {self.most_calls:,} calls about {asked:,} nodes"
        return f"Plan for {self.model_spec.name}: {questions}, and {naming}."

    def ask(self) -> None:
        """The next round's questions."""
        source = self._source()
        with self.bench.progress.stage("ask about nodes"):
            self.refinement.ask(source)
        self.asked_nodes = self.refinement.answers.nodes

    def forget(self) -> None:
        """Drop the large state of a finished run; a sweep holds thousands of them."""
        del self.refinement
        self.questioner = None
        if self.model is not None:
            self.model.history.clear()

    def final_codebook(self) -> tuple[Codebook, list[Profile]]:
        profiles = self._profiles(self.refinement.beliefs)
        settled = named_by_table(self.refinement)
        if self.questioner is not None and self.settings.prompt == "concepts":
            settled = still_fitting(self._start_names, self.refinement)
        return self._name(profiles, settled), profiles

    def questioner_of(self, codebook: Codebook, profiles: list[Profile], link_weight: float) -> Questioner:
        assert self.model is not None
        asking = (self.model, self._templates, self.settings, self._document_characters)
        return Questioner(self.graph, link_weight, *asking, codebook, profiles)

    @property
    def namer(self) -> Namer:
        assert self.model is not None
        settings, characters = self.settings, self._document_characters // 3
        return Namer(
            self.graph,
            self.model,
            self._templates,
            settings.about,
            characters,
            settings.refine_names,
            settings.language,
            in_one_call=settings.batch is not None,
        )

    def _source(self) -> AnswerTable | Questioner:
        if self.table is not None:
            return self.table
        if self.questioner is None:
            profiles = self._profiles(self.refinement.start_beliefs)
            self._start_names = (
                self._name(profiles, {}) if self.settings.prompt == "concepts" else complete_codebook(profiles, {})
            )
            self.questioner = self.questioner_of(
                self._as_first_offered(self._start_names), profiles, self.refinement.views.link_weight
            )
        return self.questioner

    def _as_first_offered(self, names: Codebook) -> Codebook:
        """A repeat may get a name that had failed. Offering it would make every question a new one, to pay for."""
        if (memory := self.refinement.rounds.memory) is None:
            return names
        if not (first := memory.get(["names"])):
            memory.put(first := {"names": names.model_dump_json().encode()})
        return Codebook.model_validate_json(first["names"])

    def _profiles(self, beliefs: Beliefs) -> list[Profile]:
        with self.bench.progress.stage("find keywords"):
            return profile_clusters(self.graph, beliefs, self.refinement.embedding)

    def _name(self, profiles: list[Profile], settled: dict[int, Concept]) -> Codebook:
        if self.model is None:
            return complete_codebook(profiles, settled)
        with self.bench.progress.stage("name the clusters"):
            return complete_codebook(profiles, settled | self.namer.propose(profiles, settled))

    @property
    def _document_characters(self) -> int:
        return self.settings.characters_read(self.model_spec is not None and self.model_spec.on_gpu)
