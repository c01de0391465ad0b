"""What runs on one graph share: Ray, engines, caches, and each stage's result, computed once."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from gclr.asking.answer_table import AnswerTable, read_answer_table
from gclr.clustering.gnn.registry import network_class
from gclr.errors import naming_system_errors
from gclr.evidence.model import Model
from gclr.io.caches import open_store
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.io.readers.graphs import load_graph
from gclr.io.readers.labels import load_codebook
from gclr.io.readers.reading import Reading
from gclr.io.storage import Location
from gclr.llm.encoder import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, EncoderSpec, embed, resolve_encoder
from gclr.methods.gclr.cluster_count import Candidate, count_for_table, rank_cluster_counts
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.methods.gclr.finetune import Start
from gclr.methods.gclr.gnn_start import GnnStart
from gclr.pipeline.engines import Engines, cache_folder
from gclr.pipeline.trainer import Trainer
from gclr.run.saved_model import Space
from gclr.runtime.encoder_stream import encode_texts
from gclr.runtime.ray_cluster import RayCluster
from gclr.runtime.trials import Outcome, results_of
from gclr.settings import ClusterSettings, InMemory, RunSettings, idle_settings
from gclr.views.features import Features, Featuriser
from gclr.views.hardware import cpu_only
from gclr.views.language import ENGLISH, common_language
from gclr.views.linalg import row_sample
from gclr.views.views import GraphViews, build_views
from gclr.views.wording import Likeness, Wording
from gclr.views.words import Words

_TEXTS_FOR_LANGUAGE = 300
_SAVED_COLUMNS = 48


class Workbench:
    def __init__(
        self, graph: Graph, ray_cluster: RayCluster, cache: Location, progress: Progress, reading: Reading | None = None
    ) -> None:
        self.graph, self.ray_cluster, self.progress = graph, ray_cluster, progress
        self.reading = reading or Reading()
        self.texts_encoded = 0
        self._vectors = open_store(cache, "features")
        self._features: dict[str | None, tuple[Featuriser, Features]] = {}
        self._views: dict[tuple[Any, ...], GraphViews] = {}
        self._counts: dict[tuple[Any, ...], list[Candidate]] = {}
        self._starts: dict[tuple[Any, ...], Outcome[Start]] = {}
        self._table_counts: dict[tuple[Any, ...], int] = {}
        self._tables: dict[str | InMemory, AnswerTable] = {}
        self.engines = Engines(ray_cluster, cache, progress)
        self.trainer = Trainer(ray_cluster, self.engines, open_store(cache, "weights"), progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.engines.__exit__(*error)

    def views(self, settings: RunSettings, also_encode: Sequence[str] = ()) -> GraphViews:
        """`also_encode` are texts whose vectors will be wanted; encoded now, they need no second load."""
        if (key := _views_key(settings)) not in self._views:
            if settings.encoder not in self._features:
                self._features[settings.encoder] = self._node_features(settings, also_encode)
            with self.progress.stage("smooth over texts and links"):
                self._views[key] = build_views(
                    self.graph.adjacency, self._features[settings.encoder][1], settings.link_weight
                )
        return self._views[key]

    def cluster_counts(self, settings: ClusterSettings) -> list[Candidate]:
        """The chosen number of clusters, then its runners-up."""
        if (key := _views_key(settings)) not in self._counts:
            views = self.views(settings)
            with self.progress.stage("choose the number of clusters"):
                self._counts[key] = rank_cluster_counts(views)
        return self._counts[key]

    def start(self, settings: ClusterSettings) -> Start:
        self.train_starts([settings])
        return results_of([self._starts[self._start_key(settings)]], "Training the start")[0]

    def train_starts(self, all_settings: Sequence[ClusterSettings]) -> None:
        """GNNs train side by side, as trials. The default start is too quick to be worth one."""
        missing = {key: each for each in all_settings if (key := self._start_key(each)) not in self._starts}
        for key, settings in missing.items():
            if settings.method == "diffusion":
                views, k = self.views(settings), self._k(settings)
                with self.progress.stage("find the starting clusters"):
                    self._starts[key] = Outcome(DiffusionStart.fit(views, k, settings.seed))
        if gnns := {key: each for key, each in missing.items() if each.method != "diffusion"}:
            starts = [GnnStart(network_class(each.method), self._k(each), each.batch_nodes) for each in gnns.values()]
            jobs = [
                (start, self.views(each), each.epochs, each.seed)
                for start, each in zip(starts, gnns.values(), strict=True)
            ]
            with self.progress.stage("train the GNN"):
                outcomes = self.trainer.weights(GnnStart.train, jobs, list(gnns.values()))
            for key, start, outcome in zip(gnns, starts, outcomes, strict=True):
                self._starts[key] = Outcome(replace(start, weights=outcome.result or {}), outcome.error)

    def answer_table(self, path: str | InMemory) -> AnswerTable:
        if path not in self._tables:
            self._tables[path] = read_answer_table(path, self.graph.ids, self.reading)
        return self._tables[path]

    def encoder_spec(self, settings: RunSettings) -> EncoderSpec | None:
        if settings.encoder == "tfidf" or (settings.encoder is None and self.graph.embedding is not None):
            return None
        name = settings.encoder or (ENGLISH_ENCODER if self._language == ENGLISH else MULTILINGUAL_ENCODER)
        return resolve_encoder(name, self.ray_cluster.uses_gpus(settings.device))

    def vectors(
        self,
        settings: RunSettings,
        nodes: Sequence[int] | np.ndarray,
        more: Sequence[str],
        as_stored: dict[str, Any] | None = None,
    ) -> np.ndarray | None:
        """The encoder's, if there is one, of these nodes and then of `more` texts."""
        if (spec := self.encoder_spec(settings)) is None:
            return None
        if as_stored:  # a run's summary of its encoder
            spec = replace(spec, revision=as_stored["revision"], prefix=as_stored.get("prefix", ""))
        self.engines.release()
        on_gpu, texts = self.ray_cluster.uses_gpus(settings.device), itertools.chain(self.graph.text.of(nodes), more)
        stream = functools.partial(encode_texts, self.ray_cluster, on_gpu, settings.max_replicas, self.progress)
        vectors, encoded = embed(texts, len(nodes) + len(more), spec, stream, self._vectors, self.progress)
        self.texts_encoded += encoded
        vectors[: len(nodes)][~np.isin(nodes, self.graph.nodes_with_text())] = 0  # a blank text says nothing
        return vectors

    def likeness(self, settings: RunSettings, classes: list[str], sample: np.ndarray) -> Likeness | None:
        """Of every node to these descriptions of classes, once the views are made."""
        (featuriser, features), encoded = self._features[settings.encoder], None
        if (vectors := self.vectors(settings, [], classes)) is not None:
            encoded = (features.kinds["embedding"], featuriser.means[: featuriser.embedding_width], vectors)
        words = featuriser.words or Words.fit(self.graph.text)[0]
        return Wording.fit(self.graph.text, words, classes, sample, encoded)

    def space(self, views: GraphViews, settings: RunSettings, model: Model | None) -> Space:
        own = Features(views.features.astype(np.float16), {}, views.own.text_hashes)
        fitted = (views.viewer, views.likeness.wording if views.likeness else None, model)
        return Space(self._features[settings.encoder][0], own, views.coarse(_SAVED_COLUMNS), views.over_links, *fitted)

    @functools.cached_property
    def _language(self) -> str | None:
        nodes = self.graph.nodes_with_text()
        return common_language(self.graph.text.of(nodes[row_sample(len(nodes), _TEXTS_FOR_LANGUAGE)]))

    def _node_features(self, settings: RunSettings, also_encode: Sequence[str]) -> tuple[Featuriser, Features]:
        texts, vectors, with_words = self.graph.text, self.graph.embedding, False
        with self.progress.stage("encode the texts"):
            if settings.encoder is not None or vectors is None:
                vectors = self.vectors(settings, range(len(texts)), also_encode)
                vectors = None if vectors is None else vectors[: len(texts)]
                # Among several languages, shared words would group texts by their language.
                with_words = vectors is None or self._language is not None
            featuriser = Featuriser.fit(texts, vectors, with_words)
            return featuriser, featuriser.features(texts, vectors)

    def _k(self, settings: ClusterSettings) -> int:
        if settings.k or settings.answers is None:
            return settings.k or self.cluster_counts(settings)[0].k
        if (key := (*_views_key(settings), settings.answers)) not in self._table_counts:
            table, own_count = self.answer_table(settings.answers), self.cluster_counts(settings)[0].k
            self._table_counts[key] = count_for_table(self.views(settings), table, own_count)
        return self._table_counts[key]

    def _start_key(self, settings: ClusterSettings) -> tuple[Any, ...]:
        return (
            *_views_key(settings),
            settings.method,
            self._k(settings),
            settings.epochs,
            settings.seed,
            settings.batch_nodes,
        )


@contextmanager
def open_workbench(
    graph: Any,
    edges: Any,
    settings: RunSettings,
    address: str | None,
    cache: str | Path | None,
    progress: Progress | None,
) -> Iterator[Workbench]:
    """From the arguments that all commands take."""
    progress, folder = progress or Progress(), cache_folder(cache)
    for message in idle_settings(settings):
        progress.warn(message)
    reading = Reading(settings.encoding, progress.warn, used={str(getattr(settings, "answers", ""))})
    with naming_system_errors():
        if codebook := getattr(settings, "codebook", None):
            reading.class_names = load_codebook(codebook, reading).names
        with progress.stage("read the graph"):
            loaded = load_graph(graph, edges, cache=folder, columns=settings, reading=reading)
        with (
            cpu_only() if settings.device == "cpu" else nullcontext(),
            RayCluster(address) as ray_cluster,
            Workbench(loaded, ray_cluster, folder, progress, reading) as bench,
        ):
            yield bench


def _views_key(settings: RunSettings) -> tuple[Any, ...]:
    return settings.encoder, settings.link_weight
