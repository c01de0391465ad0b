"""One `cluster` run on a workbench: its checks, its source of answers and its names. Sweeps drive many of these."""

import inspect
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gclr.asking.rounds import Rounds
from gclr.codebook import Codebook, Concept
from gclr.errors import GclrError
from gclr.evidence.beliefs import Beliefs
from gclr.io.arrays import array
from gclr.io.caches import content_key
from gclr.llm.templates import load_templates
from gclr.methods.gclr import PROMPT_TEMPLATES
from gclr.methods.gclr.final_names import named_by_table, still_fitting
from gclr.methods.gclr.naming import Namer, complete_codebook
from gclr.methods.gclr.profiles import Profile, profile_clusters
from gclr.methods.gclr.questions import ClusterQuestioner, calls_per_node, offer
from gclr.methods.gclr.refinement import Refinement
from gclr.methods.gclr.replies import Interpreter
from gclr.pipeline.base_run import BaseRun, Labels
from gclr.pipeline.starts import Starts
from gclr.pipeline.viewing import MOST_NODES_HELD_WHOLE
from gclr.pipeline.workbench import Workbench
from gclr.run.evidence_file import EVIDENCE
from gclr.run.identity import RunIdentity
from gclr.runtime.trials import results_of
from gclr.settings import BUILT_IN_METHODS, ClusterSettings
from gclr.stages.columns import ClusterColumns
from gclr.stages.pick import beliefs_of
from gclr.stages.predict import Twins, with_neighbours

_NAMES_KEY = content_key("names")


class ClusterRun(BaseRun[ClusterSettings]):
    command, own_files = "cluster", (EVIDENCE,)

    def __init__(self, bench: Workbench, settings: ClusterSettings, starts: Starts | None = None) -> None:
        if settings.k is not None and settings.k > len(bench.graph):
            raise GclrError(f"k is {settings.k}, but the graph has only {len(bench.graph):,} nodes.")
        if settings.reads_whole_graph and len(bench.graph) > MOST_NODES_HELD_WHOLE:
            raise GclrError(
                f"A GNN holds its graph on one machine, and takes up to {MOST_NODES_HELD_WHOLE:,} nodes; this one has "
                f"{len(bench.graph):,}. Use the default method."
            )
        self._templates = load_templates(PROMPT_TEMPLATES, settings.templates)
        self._code = _own_code(bench, settings.method)
        super().__init__(bench, settings)
        self.starts, self.model = starts or Starts(bench), bench.engines.model(settings)
        self.models = [self.model] if self.model else []
        self.interpreter = Interpreter(settings)
        self._start_names: Codebook | None = None

    @property
    def identity(self) -> RunIdentity:
        return replace(super().identity, code=self._code)

    @cached_property
    def refinement(self) -> Refinement:
        views, start, k = self.views, self.starts.of(self.settings), self.starts.k(self.settings)
        rounds = Rounds(
            self.settings, self.budget, len(self.pool) if self.budget else 0, k, self.is_doubted, self.memory
        )
        return Refinement(views, views.sample, start, self.settings, rounds)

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

    def ask_a_round(self) -> None:
        refinement, number = self.refinement, self.refinement.rounds.done + 1
        nodes = self.pick(refinement.rounds, refinement.fitted, refinement.predict)
        if self.table:
            start = beliefs_of(self.views, refinement.by_start, nodes)
            refinement.take_table_rows(nodes, self.consult(nodes), self.table.names, start)
        else:
            questioner, beliefs = self._questioner, beliefs_of(self.views, refinement.predict, nodes)
            offered = offer(self.settings, nodes, beliefs, partial(refinement.of_core, refinement.predict))
            replies = self.ask(questioner, nodes, offered, number, questioner.codebook.names)
            refinement.answers = refinement.answers.then(self.interpreter.evidence(nodes, beliefs, replies, number))
        with self.progress.stage("fit the model"):
            refinement.end_round()

    def fine_tune(self) -> None:
        """The ensemble that the answers so far deserve, if any."""
        if members := self.refinement.members:
            from gclr.methods.gclr.finetune import fine_tune

            course = self.refinement.course()
            with self.progress.stage("fine-tune the ensemble"):
                outcomes = self.bench.trainer.weights(fine_tune, [(*course, each) for each in members], [self.settings])
                self.refinement.learn(results_of(outcomes, "Fine-tuning"))

    def decide(self) -> Labels:
        refinement, settings, fitted = self.refinement, self.settings, self.refinement.fitted
        stages = self.stages_after(fitted, refinement.start.weights, list(refinement.member_weights))
        by_ensemble = refinement.predict if settings.fine_tunes else None
        if refinement.member_weights and settings.smoothing:
            with self.progress.stage("label every node"):
                by_ensemble = with_neighbours(stages, self.views, refinement.predict, refinement.k, settings.smoothing)
        deciders = (fitted, Twins.of(self.views, fitted.settled), refinement.by_start, by_ensemble)
        source = settings.asked_source if refinement.used_answers else None
        columns = ClusterColumns(*deciders, settings.has_fixed_weights, refinement.answers, source, settings.is_hosted)
        return self.label_every_node(columns, refinement.k, stages)

    def name(self, labels: Labels) -> tuple[Codebook, list[Profile]]:
        refinement, asked = self.refinement, labels.counts.asked
        core = labels.predictions.take(
            self.views.sample.first(len(self.graph)), "cluster", "start_cluster", "confidence"
        )
        clusters, confidence = array(core, "cluster"), array(core, "confidence")
        profiles = self._profiles(Beliefs(clusters[:, None], confidence[:, None], refinement.k))
        overlap = np.zeros((refinement.k, len(refinement.label_names or ())))
        if refinement.label_names:
            np.add.at(overlap, (asked["best"], asked["llm_label"]), asked["count"])
        settled = named_by_table(refinement, overlap)
        if self._start_names is not None and self.settings.prompt == "concepts":
            settled = still_fitting(self._start_names, array(core, "start_cluster"), clusters)
        return self._name(profiles, settled), profiles

    def questioner_of(self, codebook: Codebook, profiles: list[Profile], link_weight: float) -> ClusterQuestioner:
        return ClusterQuestioner(self._templates, self.settings, self.characters, link_weight, codebook, profiles)

    @property
    def namer(self) -> Namer:
        assert self.model is not None
        settings = self.settings
        wishes = (settings.about, self.characters // 3, settings.refine_names, settings.language)
        return Namer(self.graph, self.model, self._templates, *wishes, in_one_call=settings.batch is not None)

    @cached_property
    def _questioner(self) -> ClusterQuestioner:
        profiles = self._profiles(self.refinement.of_core(self.refinement.by_start))
        is_named = self.settings.prompt == "concepts"
        self._start_names = self._name(profiles, {}) if is_named else complete_codebook(profiles, {})
        return self.questioner_of(self._as_first_offered(self._start_names), profiles, self.views.link_weight)

    def _as_first_offered(self, names: Codebook) -> Codebook:
        """A repeat may get a name that had failed. Offering it would make every question a new one, to pay for."""
        if self.memory is None:
            return names
        if not (first := self.memory.get([_NAMES_KEY])):
            self.memory.put(first := {_NAMES_KEY: names.model_dump_json().encode()})
        return Codebook.model_validate_json(first[_NAMES_KEY])

    def _profiles(self, of_core: Beliefs) -> list[Profile]:
        with self.progress.stage("find keywords"):
            return profile_clusters(
                self.graph, of_core, self.views.sample.coarse(self.refinement.k), self.views.sample.originals
            )

    def _name(self, profiles: list[Profile], settled: dict[int, Concept]) -> Codebook:
        if self.model is None:
            return complete_codebook(profiles, settled)
        with self.progress.stage("name the clusters"):
            return complete_codebook(profiles, settled | self.namer.propose(profiles, settled))


def _own_code(bench: Workbench, method: str) -> list[Path]:
    source = None if method in BUILT_IN_METHODS else getattr(inspect.getmodule(bench.network(method)), "__file__", None)
    return [Path(source)] if source and Path(source).is_file() else []
