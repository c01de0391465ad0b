"""One `update`: a `label` run on the new documents alone, which starts from the stored run's classes and evidence."""

from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gclr.asking.classes import MAX_CLASSES
from gclr.asking.rounds import Rounds
from gclr.codebook import Codebook
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, fit
from gclr.evidence.prior import Prior
from gclr.evidence.table import TAUGHT, Evidence
from gclr.io.arrays import array, with_columns
from gclr.io.caches import content_key
from gclr.io.graph import Graph
from gclr.io.shards import Shards
from gclr.llm.templates import load_templates
from gclr.methods.gclr import PROMPT_TEMPLATES
from gclr.pipeline.base_run import Finished
from gclr.pipeline.cluster_names import ClusterNames, namer_of
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.newcomers import Host
from gclr.pipeline.refit import present_evidence, present_prior, saw_answers, typical_nodes
from gclr.pipeline.workbench import Workbench
from gclr.run.edits import EditedRun
from gclr.run.identity import RunIdentity
from gclr.settings import LabelSettings
from gclr.settings.method import METHOD
from gclr.stages.arrivals import Arrivals
from gclr.stages.empty import are_empty
from gclr.stages.features import features_in
from gclr.stages.kept import KeptViews, NewAndOld, UpdateShards
from gclr.stages.pick import Pool
from gclr.stages.predict import Decision, saved_points
from gclr.stages.views import SAMPLE_NODES, Originals, ShardedViews, ViewShards
from gclr.views.anchors import MOST_ANCHORS, Anchors
from gclr.views.features import Features, uncentred
from gclr.views.linalg import row_sample
from gclr.views.new_topics import new_topics
from gclr.views.views import GraphViews, Views

_COMPARED_NEW, _COMPARED_OLD = 10_000, 50_000
_MOST_REPEATS = 10


class UpdateRun(LabelRun):
    """Its nodes are the new documents. The numbers after theirs stand for the nodes of the `earlier` run.

    That run is changed in memory only, where it gains the new classes.
    """

    def __init__(
        self, bench: Workbench, settings: LabelSettings, earlier: EditedRun, host: Host, arrivals: Arrivals
    ) -> None:
        super().__init__(bench, settings)
        self.earlier, self.host, self.arrivals = earlier, host, arrivals
        self._first_codebook, self._cores = self.codebook, Evidence.none()
        self._labels, self._sets = earlier.labels(), earlier.sets()[earlier.rows()]

    @property
    def identity(self) -> RunIdentity:
        graph = content_key(self.graph.digest, self.host.key)
        return replace(super().identity, graph=graph, codebook=self._first_codebook.to_yaml())

    @property
    def row_count(self) -> int:
        return self.arrivals.total

    @cached_property
    def pool(self) -> Pool:
        settled = np.union1d(self.given.nodes, np.flatnonzero(self.arrivals.heirs_of >= 0))
        skips_non_answers = self._empty_place is not None and self.table is None
        return Pool(
            self.bench.stages, self.graph, self.table.labels if self.table else None, settled, skips_non_answers
        )

    @cached_property
    def vectors(self) -> NewAndOld:
        stages, sharding = self.bench.stages, self.graph.sharding
        new = stages.shards("kept", sharding)
        stages.run("keep the vectors", partial(_keep, self._as_assigned, new), sharding)
        return NewAndOld(new, self._old_views.vectors)

    @cached_property
    def views(self) -> ShardedViews:
        """With anchors from both, so that a new topic has similar texts of its own."""
        first, stages, count = self._as_assigned, self.bench.stages, len(self.graph)
        with self.progress.stage("smooth over texts and links"):
            viewer = replace(first.viewer, anchors=stages.once("anchors", Anchors, self._anchors))
            both = KeptViews(self.vectors, count + len(self.earlier), viewer, self._old_views.wording, None)
            own: dict[str, Any] = {
                "viewer": viewer,
                "wording": both.wording,
                "originals": Originals(core := self.graph.first(SAMPLE_NODES), 0.0),
            }
            shards = UpdateShards(
                **{each.name: getattr(first, each.name) for each in fields(ViewShards)} | own, both=both
            )
            return ShardedViews(shards, GraphViews.unlinked(both.take(core)), core, stages)

    @cached_property
    def prior(self) -> Prior:
        """A new class is told from the old documents. Its core counts for the share that it has of the new ones."""
        old = typical_nodes(self.earlier, self._labels, self._sets)
        if len(self._cores):  # its first documents may have gone to the catch-all
            old = old[self._sets[old, 0] != self.codebook.other]
        repeats = np.clip(len(old) // self.views.sample.core, 1, _MOST_REPEATS)
        nodes = np.append(self._cores.nodes.repeat(repeats), len(self.graph) + old)
        labels = np.append(self._cores.labels.repeat(repeats), self._sets[old, 0])
        return present_prior(self.earlier, self.views.take(nodes), labels)

    @property
    def keeps_earlier_answers(self) -> bool:
        """Not if they were overruled: a better source would pass its standing on to them."""
        return not self.earlier.summary.trust.is_overruled

    @cached_property
    def start(self) -> Fitted:
        old = present_evidence(self.earlier, self._labels, self._sets, with_audit=True)
        is_stale = np.isin(old.nodes, self.arrivals.nodes) | (old.is_answer & (not self.keeps_earlier_answers))
        old = old.where(~is_stale | (old.rounds == TAUGHT))
        return self._fit(self.given.then(replace(old, nodes=len(self.graph) + old.nodes)))

    @cached_property
    def rounds(self) -> Rounds:
        is_covered = len(self.start.evidence) >= METHOD.rows_per_class_to_cover * self.class_count
        return replace(super().rounds, is_covered=is_covered)

    def find_new_classes(self) -> None:
        """They are named as `cluster` names its clusters."""
        for each in self.earlier.classes:
            each.new = False
        with self.progress.stage("look for new topics"):
            cores = self._new_cores()[: MAX_CLASSES - self.class_count]
        if not cores:
            return
        groups = np.full(self.views.sample.core, len(cores))
        for group, core in enumerate(cores):
            groups[core] = group
        self.models = [model] if (model := self.bench.engines.model(self.settings)) else []
        namer = namer_of(self, model, load_templates(PROMPT_TEMPLATES, None)) if model else None
        names = ClusterNames(self.graph, self.views.sample, namer, self.progress)
        profiles = names.profiles(Beliefs.certain(groups, len(cores) + 1))[:-1]
        written = names.codebook(profiles, {}, [*self.codebook.names, *self.codebook.top_level.values()])
        found = Codebook.model_validate_json(self.as_at_first("names", written.model_dump_json().encode()))
        self._cores = Evidence.of(nodes := np.concatenate(cores), self.class_count + groups[nodes])
        for concept, profile in zip(found.classes, profiles, strict=True):
            self.earlier.add_class(concept, new=True, keywords=list(profile.keywords))
        self.codebook = self.earlier.summary.codebook

    def empty_new_classes(self, finished: Finished) -> Iterator[tuple[int, int]]:
        """The answers may have kept a new topic in a known class. Yields the places of the two."""
        for place in np.unique(self._cores.labels).tolist():
            if not finished.summary.classes[place].size:
                core = finished.labels.predictions.take(self._cores.nodes[self._cores.labels == place], "best")
                if finished.summary.classes[heir := int(np.bincount(array(core, "best")).argmax())].size:
                    yield place, heir

    def columns(self) -> Decision:
        own = super().columns()
        return own if self._empty_place is None else partial(_with_empty_class, own, self.graph, self._empty_place)

    def _fit(self, evidence: Evidence) -> Fitted:
        views, prior = self.views, self.prior
        source = (self.settings.trust, self.is_doubted, saw_answers(self.earlier, prior), self.codebook.other)
        with self.progress.stage("fit the model"):
            return fit(views, prior, evidence, self.class_count, *source)

    @property
    def _empty_place(self) -> int | None:
        number = self.earlier.required_space().empty_class
        return None if number is None else self.earlier.summary.places_by_number[number]

    @cached_property
    def _old_views(self) -> KeptViews:
        return self.host.kept_views(self.bench)

    @cached_property
    def _as_assigned(self) -> ViewShards:
        known = self.bench.stages.shards("unknown", self.graph.sharding)
        for shard in known.sharding:
            known.write(shard, dict.fromkeys(("same", "row"), np.full(len(known.sharding.nodes(shard)), -1)))
        return self.host.views(self.bench, known, self._old_views)

    def _distinct(self, nodes: np.ndarray) -> tuple[np.ndarray, Features]:
        """The first of each text that says something."""
        rows = self.vectors.take(nodes)
        firsts = np.sort(np.unique(array(rows, "text_hash"), return_index=True)[1])
        firsts = firsts[array(rows, "joined")[firsts].any(1)]
        return nodes[firsts], features_in(rows.take(firsts))

    def _anchors(self) -> Anchors:
        count, old_count = len(self.graph), len(self.earlier)
        sample = np.random.default_rng(0).permutation(row_sample(count + old_count, 2 * MOST_ANCHORS))
        nodes, features = self._distinct(sample[~np.isin(sample - count, self.arrivals.nodes)])
        if len(nodes) < 2:
            return self._old_views.viewer.anchors
        in_the_updated_run = np.where(nodes < count, self.arrivals.nodes[nodes.clip(max=count - 1)], nodes - count)
        return Anchors.fit(in_the_updated_run, features, self._as_assigned.featuriser.mean_embedding)

    def _new_cores(self) -> list[np.ndarray]:
        """What the run could not place does not count as known."""
        nodes = np.setdiff1d(self._as_assigned.graph.first(_COMPARED_NEW), self.given.nodes)
        is_open = (self.arrivals.heirs_of[nodes] < 0) & ~self.graph.cleaned_column("is_empty", nodes)
        old = np.flatnonzero(self._sets[:, 0] != self.codebook.other)
        old = np.random.default_rng(0).permutation(old[row_sample(len(old), _COMPARED_OLD)])
        nodes, new = self._distinct(nodes[is_open])
        points = [self._points(each) for each in (new, self._distinct(len(self.graph) + old)[1])]
        return [nodes[core] for core in new_topics(*points)]

    def _points(self, features: Features) -> np.ndarray:
        if "embedding" not in features.kinds:
            return features.joined
        return uncentred(features.kinds["embedding"], self._as_assigned.featuriser.mean_embedding)


def _keep(views: ViewShards, kept: Shards, shard: int) -> None:
    nodes = kept.sharding.nodes(shard)
    kept.write(shard, with_columns(views.kept(nodes), {"points": saved_points(views.take(nodes))}))


def _with_empty_class(
    decision: Decision, graph: Graph, place: int, nodes: np.ndarray, views: Views, given: np.ndarray
) -> dict[str, Any]:
    columns, is_empty = decision(nodes, views, given), are_empty(graph, nodes, views)
    columns["groups"][is_empty] = place
    certain = {"label": place, "best": place, "start_class": place, "confidence": 1.0}
    return columns | {name: np.where(is_empty, value, columns[name]) for name, value in certain.items()}
