"""A stored run, made ready to place nodes that it has not seen."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from gclr.errors import GclrError
from gclr.evidence.model import Model, fit
from gclr.evidence.prior import EvenPrior
from gclr.evidence.regression import varied_rows
from gclr.evidence.table import GIVEN, Evidence
from gclr.io.arrays import array, sparse
from gclr.io.caches import content_key
from gclr.io.exchange import Exchange
from gclr.io.graph import EdgeCounts, Graph
from gclr.io.node_files import TRACE_ROWS_PER_GROUP
from gclr.io.parquet_rows import ParquetRows, write_parquet
from gclr.io.shards import Sharding, Shards
from gclr.io.storage import writing
from gclr.pipeline.workbench import Workbench
from gclr.run.saved_model import Space
from gclr.run.stored_run import StoredRun
from gclr.settings import RunSettings
from gclr.stages.features import Featurise, features_in
from gclr.stages.newcomers import OldNodes, Predictor, over_links
from gclr.stages.read import SHARD_NODES, Outsiders
from gclr.stages.runner import Stages
from gclr.stages.smooth import LookUp
from gclr.stages.views import ViewShards, sample_views, smooth
from gclr.views.features import Featuriser
from gclr.views.linalg import unit_rows
from gclr.views.views import LINK_VIEWS, Viewer

_IMITATED_NODES, _IMITATED_AMONG = 10_000, 200_000
_JOINED_ONLY = Featuriser(
    None, np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0)
)  # for the views of nodes whose other features were not kept


class Host:
    """A run in single files is put into shards first, so that the stages know only those."""

    def __init__(self, stored: StoredRun) -> None:
        self._stored, self._space = stored, stored.space
        self._key = content_key(str(stored.folder), stored.summary.timings, stored.summary.corrections)[:16]
        # Format 1 kept no anchors. They will be its first nodes, which must then be a random sample.
        is_first_format = self._space is not None and self._space.viewer is None
        self._order = stored.shuffled(np.arange(len(stored))) if is_first_format else None
        self._old: OldNodes | None = None
        own = self._space.own if self._space and is_first_format else None
        self._is_mute = own is not None and not own.joined.any()
        if own is not None and self._is_mute:  # as `Featurise` does for a run on links alone
            own.joined[:] = unit_rows(np.random.default_rng(0).normal(size=own.joined.shape))

    @property
    def outsiders(self) -> Outsiders:
        return Outsiders(len(self._stored), self._key, self._index)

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
            vectors = self._vectors(bench, space, known)
            stages.run("make features", Featurise(graph, vectors, space.featuriser, features), graph.sharding)
        with bench.progress.stage("smooth over texts and links"):
            viewer, old_views = self._viewer(stages, space)
            stages.run("find similar texts", LookUp(graph, features, viewer.anchors, around), graph.sharding)
            views = ViewShards(graph, space.featuriser, features, around, {}, viewer)
            views = replace(views, over_links=over_links(stages, views, known, old_views, self.old.needs))
        if space.model is None or self._has_outgrown_its_model:
            return Predictor(views, self._imitation(viewer, old_views), range(len(stored.summary.classes)), True)
        return Predictor(replace(views, wording=space.wording), space.model, stored.summary.places_by_number, False)

    def _index(self, stages: Stages, by_id: Exchange, first: int) -> None:
        stored, trace = self._stored, self._stored.trace
        if sharded := stored.sharded(stages.machine):
            self._old = OldNodes(trace, sharded.vectors, stored.assignments, sharded.vectors.sharding)
        else:
            vectors = stages.shards("old-vectors", sharding := Sharding(len(stored), SHARD_NODES))
            for shard in sharding if self._space else ():
                nodes = sharding.nodes(shard)
                vectors.write(
                    shard, stored.required_space().vectors(nodes if self._order is None else self._order[nodes])
                )
            if self._order is not None:
                trace = ParquetRows([stages.folder / "old-trace.parquet"])
                table = stored.trace.take(self._order, "id", "text").append_column("row", pa.array(self._order))
                with writing(trace.files[0]) as sink:
                    write_parquet(sink, [table], TRACE_ROWS_PER_GROUP)
            self._old = OldNodes(trace, vectors if self._space else None, stored.assignments, sharding)
        self._old.index(stages, by_id, first)

    def _vectors(self, bench: Workbench, space: Space, known: Shards) -> Shards | None:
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
        return bench.viewing.encode(self.stages_of(bench), spec, settings, known=known)

    def _viewer(self, stages: Stages, space: Space) -> tuple[Viewer, dict[str, tuple[Shards, str]]]:
        """Also the shards and the column of each of the old nodes' views over links."""
        vectors = self.old.vectors
        assert vectors is not None
        if space.viewer is not None:
            return space.viewer, {name: (vectors, name) for name in LINK_VIEWS if name in vectors.names()}
        stages, count = stages.within("old-views"), len(self._stored)
        adjacency = sp.vstack(
            [sparse(batch, "neighbours", count) for _, batch in self._stored.trace.batches("neighbours")], "csr"
        )
        links, adjacency = stages.shards("links", vectors.sharding), adjacency[self._order][:, self._order]
        for shard in links.sharding:
            links.write(shard, {"neighbours": adjacency[links.sharding.nodes(shard)]})
        graph, weight = (
            Graph(vectors, links, "", EdgeCounts(adjacency.nnz // 2)),
            self._stored.summary.settings.get("link_weight"),
        )
        weight = 1.0 if self._is_mute else weight
        shards = sample_views(stages, smooth(stages, graph, _JOINED_ONLY, vectors, weight != 0), weight, False).shards
        return shards.viewer, {name: (each, "spread") for name, each in shards.over_links.items()}

    @cached_property
    def _has_outgrown_its_model(self) -> bool:
        summary = self._stored.summary
        return any(each.split_from for each in summary.classes) or bool(
            summary.corrections and self._labels["is_persons"].any()
        )

    @cached_property
    def _labels(self) -> pd.DataFrame:
        labels = self._stored.labels()
        return labels if self._order is None else labels.iloc[self._order].reset_index(drop=True)

    def _imitation(self, viewer: Viewer, old_views: dict[str, tuple[Shards, str]]) -> Model:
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
