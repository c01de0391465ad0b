"""A stored run, made ready to place nodes that it has not seen."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from gclr.errors import GclrError
from gclr.evidence.model import Model, fit
from gclr.evidence.prior import EvenPrior
from gclr.evidence.regression import varied_rows
from gclr.evidence.table import GIVEN, Evidence
from gclr.io.arrays import array
from gclr.io.caches import content_key
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.shards import Shards
from gclr.pipeline.run_in_shards import OldViews, RunInShards
from gclr.pipeline.workbench import Workbench
from gclr.run.saved_model import Space
from gclr.run.stored_run import StoredRun
from gclr.settings import RunSettings
from gclr.stages.clean import clean
from gclr.stages.features import Featurise, features_in
from gclr.stages.newcomers import OldNodes, Predictor, over_links
from gclr.stages.read import Outsiders
from gclr.stages.runner import Stages
from gclr.stages.smooth import LookUp
from gclr.stages.views import ViewShards
from gclr.views.views import Viewer

_IMITATED_NODES, _IMITATED_AMONG = 10_000, 200_000


class Host:
    def __init__(self, stored: StoredRun) -> None:
        self._stored, self._space, self._in_shards = stored, stored.space, RunInShards(stored)
        self._key = content_key(str(stored.folder), stored.summary.timings, stored.summary.corrections)[:16]
        self._old: OldNodes | None = None

    @property
    def outsiders(self) -> Outsiders:
        return Outsiders(len(self._stored), self._key, self._index, lambda *given: self.old.share_ends(*given))

    @property
    def old(self) -> OldNodes:
        assert self._old is not None, "the graph is read first"
        return self._old

    @property
    def tells_by_text(self) -> bool:
        """An embedding column may tell equal texts apart."""
        has_encoder = self._stored.summary.features.encoder is not None
        return self._space is not None and (has_encoder or not self._space.featuriser.embedding_width)

    def stages_of(self, bench: Workbench) -> Stages:
        return bench.stages.within(f"assign-{self._key}")

    def predictor(self, bench: Workbench, known: Shards) -> Predictor:
        stored, stages, graph, space = self._stored, self.stages_of(bench), bench.graph, self._stored.required_space()
        features, around = (stages.shards(name, graph.sharding) for name in ("features", "surroundings"))
        with bench.progress.stage("encode the texts"):
            graph = clean(stages, graph, space.boilerplate)
            vectors = self._vectors(bench, graph, space, known)
            stages.run("make features", Featurise(graph, vectors, space.featuriser, features), graph.sharding)
        with bench.progress.stage("smooth over texts and links"):
            assert self.old.vectors is not None
            viewer, old_views = self._in_shards.views(stages, self.old.vectors)
            stages.run("find similar texts", LookUp(graph, features, viewer.anchors, around), graph.sharding)
            views = ViewShards(graph, space.featuriser, features, around, {}, viewer)
            views = replace(views, over_links=over_links(stages, views, known, old_views, self.old.needs))
        places = stored.summary.places_by_number
        empty = None if space.empty_class is None else places[space.empty_class]
        if space.model is None or self._has_outgrown_its_model:
            return Predictor(views, self._imitation(viewer, old_views), range(len(stored.summary.classes)), True, empty)
        return Predictor(replace(views, wording=space.wording), space.model, places, False, empty)

    def _index(self, stages: Stages, by_id: Exchange, first: int) -> None:
        self._old = self._in_shards.nodes(stages)
        self._old.index(stages, by_id, first)

    def _vectors(self, bench: Workbench, graph: Graph, space: Space, known: Shards) -> Shards | None:
        summary, width = self._stored.summary, space.featuriser.embedding_width
        if (encoder := summary.features.encoder) is None:
            if width and bench.graph.embedding_width != width:
                raise GclrError(f"The run was made from an embedding column; give one of {width} numbers.")
            return bench.graph.nodes if width else None
        # A run from a GPU cluster must open on a laptop too.
        settings = RunSettings(
            encoder=encoder["name"], device=summary.settings["device"] if bench.ray_cluster.attached else "auto"
        )
        spec = bench.viewing.encoder_spec(settings)
        assert spec is not None
        spec = replace(spec, revision=encoder["revision"], prefix=encoder.get("prefix", ""))
        spec = replace(spec, piece_bytes=encoder.get("piece_bytes", 0))
        return bench.viewing.encode(self.stages_of(bench), graph, spec, settings, space.minority, known=known)

    @cached_property
    def _has_outgrown_its_model(self) -> bool:
        summary = self._stored.summary
        return any(each.split_from for each in summary.classes) or bool(
            summary.corrections and self._labels["is_persons"].any()
        )

    @cached_property
    def _labels(self) -> pd.DataFrame:
        labels, order = self._stored.labels(), self._in_shards.order
        return labels if order is None else labels.iloc[order].reset_index(drop=True)

    def _imitation(self, viewer: Viewer, old_views: OldViews) -> Model:
        """The model, fitted to the run's own labels. It is no surer than the run was."""
        assert self.old.vectors is not None
        labels, class_count = self._labels, len(self._stored.summary.classes)
        places, is_persons = labels["class"].to_numpy().astype(int), labels["is_persons"].to_numpy()
        if not len(labelled := np.flatnonzero(places >= 0)):
            raise GclrError("No node of the run has a label, so there is nothing to go by.")
        labelled = np.union1d(self._stored.shuffled(labelled)[:_IMITATED_AMONG], np.flatnonzero(is_persons))
        nodes = labelled[varied_rows(2 * places[labelled] + is_persons[labelled], _IMITATED_NODES)]
        own = features_in(self.old.vectors.fetch(nodes, "joined", "text_hash"))
        over = {name: array(shards.fetch(nodes, column), column) for name, (shards, column) in old_views.items()}
        views = viewer.views(own, viewer.anchors.look_up(own), over, np.zeros(len(nodes), bool))
        evidence = Evidence.of(np.arange(len(nodes)), places[nodes], GIVEN)
        sureness = (float(labels["confidence"].mean()) - 1 / class_count) / (1 - 1 / class_count)
        return replace(fit(views, EvenPrior(class_count), evidence, class_count).model, ceiling=max(sureness, 0.01))
