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
from gclr.llm.templates import load_templates
from gclr.methods import discovery, vgrl
from gclr.methods.gclr import PROMPT_TEMPLATES
from gclr.methods.gclr.final_names import named_by_table, still_fitting
from gclr.methods.gclr.names import complete_codebook
from gclr.methods.gclr.naming import Namer
from gclr.methods.gclr.profiles import Profile
from gclr.methods.gclr.questions import ClusterQuestioner, calls_per_node, offer
from gclr.methods.gclr.refinement import Refinement
from gclr.methods.gclr.replies import Interpreter
from gclr.pipeline.base_run import BaseRun, Labels
from gclr.pipeline.cluster_names import ClusterNames, namer_of, with_empty_group
from gclr.pipeline.discovery import FEWEST_READ, Discovered, Discovery
from gclr.pipeline.starts import MOST_EMPTY_SHARE, Starts
from gclr.pipeline.viewing import MOST_NODES_HELD_WHOLE
from gclr.pipeline.workbench import Workbench
from gclr.run.evidence_file import EVIDENCE
from gclr.run.identity import RunIdentity
from gclr.runtime.trials import results_of
from gclr.settings import BUILT_IN_METHODS, ClusterSettings
from gclr.stages.columns import ClusterColumns
from gclr.stages.empty import are_empty
from gclr.stages.pick import Pool, beliefs_of
from gclr.stages.predict import Twins, with_neighbours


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
        more = (discovery.PROMPT_TEMPLATES, vgrl.PROMPT_TEMPLATES) if settings.method == "discovery" else ()
        self._templates = load_templates(PROMPT_TEMPLATES, settings.templates, *more)
        self._code = _own_code(bench, settings.method)
        super().__init__(bench, settings)
        self.starts, self.model = starts or Starts(bench), bench.engines.model(settings)
        self.models = [self.model] if self.model else []
        self.interpreter = Interpreter(settings)
        self.discovery: Discovery | None = None  # once it has been tried
        self.discovered: Discovered | None = None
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
    def grouping(self) -> Refinement | Discovered:
        return self.discovered or self.refinement

    @cached_property
    def has_empty_group(self) -> bool:
        return self.starts.has_empty_group(self.settings)

    @cached_property
    def pool(self) -> Pool:
        cleaned = self.graph.cleaned
        has_content = cleaned is not None and cleaned.non_answers < MOST_EMPTY_SHARE * len(self.graph)
        table = self.table.labels if self.table else None
        return Pool(self.bench.stages, self.graph, table, skips_non_answers=has_content and table is None)

    @property
    def may_discover(self) -> bool:
        """A model that is known to be weak does not try."""
        return self.settings.method == "discovery" and self.asks_a_model and not self.is_doubted

    @property
    def least_budget(self) -> int:
        """For discovery."""
        return max(FEWEST_READ, 2 * (self.settings.k or 0))

    @property
    def discovers(self) -> bool:
        return self.may_discover and self.budget >= self.least_budget

    def new_discovery(self) -> Discovery:
        return Discovery(self, self._templates)

    def discover(self) -> None:
        """Unless it succeeds, the start goes on with what is left of the budget, and the model is taken to be weak."""
        if not self.discovers:
            return
        start = self.refinement
        self.discovery = self.new_discovery()
        self.models.insert(0, self.discovery.model)
        self.discovered = self.discovery.run(start, self._names.profiles(start.of_core(start.by_start)))
        if self.discovered:
            self.views = self.discovered.labelling.views
        # A failed draft has taken a round trip.
        budget, most = 0 if len(self.discovery.asked) else self.budget, 1 if self.settings.batch else None
        start.rounds = replace(start.rounds, budget=budget, most=most, is_doubted=True)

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
        if self.discovers:
            return f"Plan for {self.model_spec.name}: write the codebook, then ask about {asked:,} nodes."
        questions = f"up to {self.most_calls:,} calls about {asked:,} nodes"
        advice = f" To write the codebook itself, it needs a budget of {self.least_budget}." * self.may_discover
        if self.settings.about and self.is_doubted:
            advice = " It is too small to write the codebook, so --about cannot decide the groups."
        return f"Plan for {self.model_spec.name}: {questions}, and {naming}.{advice}"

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
        grouping, settings, fitted = self.grouping, self.settings, self.grouping.fitted
        refinement = self.refinement
        stages = self.stages_after(fitted, refinement.start.weights, list(refinement.member_weights))
        by_ensemble = refinement.predict if settings.fine_tunes else None
        if refinement.member_weights and settings.smoothing:
            with self.progress.stage("label every node"):
                by_ensemble = with_neighbours(stages, self.views, refinement.predict, refinement.k, settings.smoothing)
        deciders = (fitted, Twins.of(self.views, fitted.settled), grouping.by_start, by_ensemble)
        said = (grouping.answers, settings.asked_source if grouping.used_answers else None, settings.is_hosted)
        empty = partial(are_empty, self.graph) if self.has_empty_group else None
        columns = ClusterColumns(*deciders, settings.has_fixed_weights, *said, empty)
        return self.label_every_node(columns, grouping.k + self.has_empty_group, stages)

    def name(self, labels: Labels) -> tuple[Codebook, list[Profile]]:
        k, core = self.grouping.k, self.views.sample.first(len(self.graph))
        rows = labels.predictions.take(core, "cluster", "start_cluster", "confidence")
        of_core = Beliefs(array(rows, "cluster")[:, None], array(rows, "confidence")[:, None], k)
        profiles = self._names.profiles(of_core)
        if self.discovered:
            codebook = self.discovered.codebook
        else:
            codebook = self._names.codebook(profiles, self._settled(labels, array(rows, "start_cluster"), of_core.best))
        if self.settings.levels > 1 and not codebook.top_level:
            codebook = self._names.with_parents(codebook, of_core, self.starts.cluster_counts(self.settings).broad)
        return (
            (with_empty_group(codebook), [*profiles, Profile((), ())]) if self.has_empty_group else (codebook, profiles)
        )

    def _settled(self, labels: Labels, before: np.ndarray, after: np.ndarray) -> dict[int, Concept]:
        """The names that need no further call."""
        refinement, asked = self.refinement, labels.counts.asked
        if self._start_names is not None and self.settings.prompt == "concepts":
            return still_fitting(self._start_names, before, after)
        overlap = np.zeros((refinement.k, len(refinement.label_names or ())))
        if refinement.label_names:
            np.add.at(overlap, (asked["best"], asked["llm_label"]), asked["count"])
        return named_by_table(refinement, overlap)

    def questioner_of(self, codebook: Codebook, profiles: list[Profile], link_weight: float) -> ClusterQuestioner:
        return ClusterQuestioner(self._templates, self.settings, self.characters, link_weight, codebook, profiles)

    @property
    def namer(self) -> Namer:
        assert self.model is not None
        settings = self.settings
        namer = namer_of(self, self.model, self._templates, settings.refine_names)
        return replace(namer, is_small=True) if self.discovery and not self.discovered else namer

    @cached_property
    def _questioner(self) -> ClusterQuestioner:
        profiles = self._names.profiles(self.refinement.of_core(self.refinement.by_start))
        is_named = self.settings.prompt == "concepts"
        self._start_names = self._names.codebook(profiles, {}) if is_named else complete_codebook(profiles, {})
        offered = self.as_at_first("names", self._start_names.model_dump_json().encode())
        return self.questioner_of(Codebook.model_validate_json(offered), profiles, self.views.link_weight)

    @property
    def _names(self) -> ClusterNames:
        return ClusterNames(self.graph, self.views.sample, self.namer if self.model else None, self.progress)


def _own_code(bench: Workbench, method: str) -> list[Path]:
    source = None if method in BUILT_IN_METHODS else getattr(inspect.getmodule(bench.network(method)), "__file__", None)
    return [Path(source)] if source and Path(source).is_file() else []
