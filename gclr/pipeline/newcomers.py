"""A stored run, made ready to place nodes that it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from gclr.errors import GclrError
from gclr.io.caches import content_key
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.readers.sources import has_no_columns
from gclr.io.shards import Shards
from gclr.llm.encoder_spec import resolve_encoder
from gclr.pipeline.refit import refit
from gclr.pipeline.run_in_shards import RunInShards
from gclr.pipeline.workbench import Workbench
from gclr.run.saved_model import Space
from gclr.run.stored_run import StoredRun
from gclr.run.summary import Summary
from gclr.settings import RunSettings
from gclr.stages.clean import clean
from gclr.stages.features import Featurise
from gclr.stages.kept import KeptVectors, KeptViews
from gclr.stages.newcomers import OldNodes, Predictor, over_links
from gclr.stages.read import Outsiders
from gclr.stages.runner import Stages
from gclr.stages.smooth import LookUp
from gclr.stages.views import ViewShards


class Host:
    def __init__(self, stored: StoredRun) -> None:
        self._stored, self._space, self._in_shards = stored, stored.space, RunInShards(stored)
        self.key = content_key(str(stored.folder), stored.summary.timings, stored.summary.corrections)[:16]
        self._old: OldNodes | None = None

    @property
    def outsiders(self) -> Outsiders:
        return Outsiders(len(self._stored), self.key, self._index, lambda *given: self.old.share_ends(*given))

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
        return bench.stages.within(f"assign-{self.key}")

    @property
    def order(self) -> np.ndarray | None:
        """The run's own node for each of `old`, if they differ."""
        return self._in_shards.order

    def kept_views(self, bench: Workbench) -> KeptViews:
        self._stored.required_space()
        assert self.old.vectors is not None
        return self._in_shards.kept_views(self.stages_of(bench), self.old.vectors)

    def views(self, bench: Workbench, known: Shards, kept: KeptViews) -> ViewShards:
        """Of the workbench's documents, beside the run's."""
        stages, graph, space = self.stages_of(bench), bench.graph, self._stored.required_space()
        features, around = (stages.shards(name, graph.sharding) for name in ("features", "surroundings"))
        with bench.progress.stage("encode the texts"):
            graph = graph if graph.cleaned else clean(stages, graph, space.boilerplate)
            vectors = self._vectors(bench, graph, space, known)
            stages.run("make features", Featurise(graph, vectors, space.featuriser, features), graph.sharding)
        with bench.progress.stage("smooth over texts and links"):
            assert isinstance(kept.vectors, KeptVectors)
            stages.run("find similar texts", LookUp(graph, features, kept.viewer.anchors, around), graph.sharding)
            views = ViewShards(graph, space.featuriser, features, around, {}, kept.viewer, space.wording)
            return replace(views, over_links=over_links(stages, views, known, kept.vectors.over_links, self.old.needs))

    def predictor(self, bench: Workbench, known: Shards) -> Predictor:
        summary, space, kept = self._stored.summary, self._stored.required_space(), self.kept_views(bench)
        views, places = self.views(bench, known, kept), summary.places_by_number
        empty = None if space.empty_class is None else places[space.empty_class]
        if space.model is None or not self._stored.is_model_current:
            with bench.progress.stage("fit the model"):
                model, numbers = refit(self._stored, kept).model, summary.class_numbers
        else:
            model, numbers = space.model, space.numbers or list(range(space.model.class_count))
        return Predictor(views, model, [places[number] for number in numbers], empty, summary.is_multi_label)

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
        # New vectors must be comparable with the run's.
        spec = resolve_encoder(
            encoder["name"], bench.ray_cluster.uses_gpus(settings.device), encoder.get("dtype") == "int8"
        )
        spec = replace(spec, revision=encoder["revision"], prefix=encoder.get("prefix", ""))
        spec = replace(spec, piece_bytes=encoder.get("piece_bytes", 0))
        return bench.viewing.encode(self.stages_of(bench), graph, spec, settings, space.minority, known=known)


def columns_of(summary: Summary, graph: Any) -> dict[str, Any]:
    """The names that the run's own table had."""
    names = () if has_no_columns(graph) else ("id_column", "text_columns", "embedding_column")
    return {name: summary.settings.get(name) for name in names}
