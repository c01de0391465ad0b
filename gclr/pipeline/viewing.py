"""A graph's views under any settings, each made once: which encoder, where it runs, and the stages that follow."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gclr.errors import GclrError
from gclr.io.caches import VectorStore, content_key
from gclr.io.graph import Graph
from gclr.io.shards import Shards
from gclr.llm.encoder import LocalEncoder, embed
from gclr.llm.encoder_spec import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, EncoderSpec, resolve_encoder
from gclr.pipeline.engines import Engines
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import RunSettings
from gclr.settings.locations import Location, absolute
from gclr.stages.executor import Needs
from gclr.stages.features import FITTED_NODES, Encode, encode_on_workers, make_features
from gclr.stages.runner import Stages
from gclr.stages.views import SAMPLE_NODES, ShardedViews, sample_views, smooth
from gclr.views.bridge import Bridge, Minority
from gclr.views.features import Featuriser
from gclr.views.hardware import free_gpu_memory
from gclr.views.language import ENGLISH, Languages, are_foreign
from gclr.views.wording import Wording
from gclr.views.words import Words

MOST_NODES_HELD_WHOLE = 5_000_000
WORDING_SAMPLE = 30_000
_TEXTS_FOR_LANGUAGE, _TEXTS_FOR_BRIDGE, _BRIDGE_CHARACTERS = 1000, 1500, 400


def views_key(graph: Graph, settings: RunSettings) -> tuple[Any, ...]:
    return settings.encoder, settings.link_weight, settings.reads_whole_graph and len(graph) > SAMPLE_NODES


def wording_sample(views: ShardedViews) -> np.ndarray:
    nodes = views.sample.originals
    return nodes[views.shards.graph.column("has_text", nodes)][:WORDING_SAMPLE]


class Viewing:
    def __init__(
        self, graph: Graph, stages: Stages, ray_cluster: RayCluster, engines: Engines, cache: Location
    ) -> None:
        self._graph, self._stages, self._ray_cluster, self._engines = graph, stages, ray_cluster, engines
        self._cache, self._progress = VectorStore(absolute(cache) / "features"), stages.progress
        self._features: dict[EncoderSpec | str | None, tuple[Stages, Featuriser, Shards, bool]] = {}
        self._views: dict[tuple[Any, ...], ShardedViews] = {}
        self._local_encoder = LocalEncoder()
        self.texts_encoded = 0

    def views(self, settings: RunSettings, also_encode: Sequence[str] = ()) -> ShardedViews:
        """`also_encode` are texts whose vectors will be wanted; encoded now, they need no second load."""
        if (key := views_key(self._graph, settings)) not in self._views:
            stages, featuriser, features, is_mute = self._node_features(settings, also_encode)
            if is_mute and not self._graph.edge_counts.kept:
                raise GclrError("There is nothing to group by: no links, and texts that do not tell the nodes apart.")
            weight = 1.0 if is_mute else settings.link_weight  # only a given 0 hides the links from the model
            with self._progress.stage("smooth over texts and links"):
                shards = smooth(stages, self._graph, featuriser, features, with_links=weight != 0)
                self._views[key] = sample_views(stages, shards, weight, settings.reads_whole_graph)
        return self._views[key]

    def beside_classes(self, settings: RunSettings, classes: list[str]) -> ShardedViews:
        """With each node's likeness to these descriptions of classes, if any has one."""
        spec = self.encoder_spec(settings)
        views = self.views(settings, also_encode=() if spec and spec.is_quantised else classes)
        with self._progress.stage("compare texts with the codebook"):
            featuriser, core, encoded = views.shards.featuriser, views.sample.first(views.sample.core), None
            words = featuriser.words or Words.fit(self._graph.stream(self._graph.first(FITTED_NODES)))[0]
            tfidf, embedding = views.shards.tfidf(core, words), views.sample.own.kinds.get("embedding")
            sample = wording_sample(views)
            if spec is not None and embedding is not None:
                encoded = (embedding[sample], featuriser.mean_embedding, self.vectors(spec.for_classes(), classes))
            wording = Wording.fit(tfidf[sample], words, classes, encoded) if len(sample) else None
            return views if wording is None else views.beside(wording.of(tfidf, embedding))

    def encoder_spec(self, settings: RunSettings) -> EncoderSpec | None:
        if settings.encoder == "tfidf" or (settings.encoder is None and self._graph.embedding_width):
            return None
        name = settings.encoder or (ENGLISH_ENCODER if self._languages.main == ENGLISH else MULTILINGUAL_ENCODER)
        return resolve_encoder(name, self._ray_cluster.uses_gpus(settings.device))

    def vectors(self, spec: EncoderSpec, texts: Sequence[str]) -> np.ndarray:
        """Of a few texts, in this process: engines may hold every worker's GPU."""
        found, encoded = embed(texts, len(texts), spec, self._local_encoder, self._cache, self._progress)
        self.texts_encoded += encoded
        return found

    def encode(
        self,
        stages: Stages,
        graph: Graph,
        spec: EncoderSpec,
        settings: RunSettings,
        minority: Minority | None,
        more: Sequence[str] = (),
        known: Shards | None = None,
    ) -> Shards:
        """Of every node. Workers with an encoder each take whole shards, if they can reach them."""
        self._engines.release()
        vectors, on_gpu = stages.shards("vectors", graph.sharding), self._ray_cluster.uses_gpus(settings.device)
        needs = Needs([self._cache.folder.parent], gpu=on_gpu, actors=settings.max_replicas)
        encode = Encode(graph, spec, LocalEncoder(), self._cache, vectors, more, known=known, minority=minority)
        if not stages.spreads(len(vectors.sharding), needs):
            encode = replace(encode, stream=self._stream(settings), progress=self._progress)
        self.texts_encoded += sum(stages.run("encode", encode, vectors.sharding, needs))
        del encode
        self._cache.refresh()
        free_gpu_memory()
        return vectors

    @functools.cached_property
    def _languages(self) -> Languages:
        return Languages.of(self._graph.stream(self._graph.with_text(_TEXTS_FOR_LANGUAGE)))

    def minority(self, settings: RunSettings) -> Minority | None:
        """An encoder that the user named is taken to know their languages."""
        spec = self.encoder_spec(settings)
        if spec is None or (main := self._languages.main) is None or not self._languages.has_minority:
            return None
        if settings.encoder or main != ENGLISH:
            return Minority(main)

        def fit() -> Bridge:
            texts = [text[:_BRIDGE_CHARACTERS] for text in self._graph.stream(self._graph.with_text(_TEXTS_FOR_BRIDGE))]
            english = list(itertools.compress(texts, ~are_foreign(texts, ENGLISH)))
            other = resolve_encoder(MULTILINGUAL_ENCODER, self._ray_cluster.uses_gpus(settings.device))
            return Bridge.fit(self.vectors(other, english), self.vectors(spec, english), asdict(other))

        return Minority(main, self._stages.once("bridge", Bridge, fit))

    def _stream(self, settings: RunSettings) -> Any:
        needs = Needs(gpu=self._ray_cluster.uses_gpus(settings.device), actors=settings.max_replicas)
        if (executor := self._stages.executor) and executor.takes(False, needs):
            return functools.partial(encode_on_workers, executor, needs)
        return LocalEncoder()

    def _node_features(
        self, settings: RunSettings, also_encode: Sequence[str]
    ) -> tuple[Stages, Featuriser, Shards, bool]:
        if (key := settings.encoder) not in self._features:
            with self._progress.stage("encode the texts"):
                spec = self.encoder_spec(settings)
                stages = self._stages.within(f"features-{content_key(spec or key)[:16]}")
                if spec is None:
                    vectors = self._graph.nodes if key is None and self._graph.embedding_width else None
                    made = make_features(stages, self._graph, vectors, with_words=vectors is None)
                else:
                    vectors = self.encode(stages, self._graph, spec, settings, self.minority(settings), also_encode)
                    # Among several languages, shared words would group texts by their language.
                    made = make_features(stages, self._graph, vectors, with_words=self._languages.main is not None)
                    stages.drop(vectors)
                self._features[key] = (stages, *made)
        return self._features[key]
