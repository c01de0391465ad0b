"""What runs on one graph share: Ray, engines, caches, and each stage's result, computed once."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from gclr.clustering.cluster_count import Candidate, rank_cluster_counts
from gclr.clustering.diffusion_start import DiffusionStart
from gclr.clustering.gnn.registry import network_class
from gclr.clustering.gnn.start import GnnStart
from gclr.feedback.answer_table import AnswerTable, read_answer_table
from gclr.feedback.finetune import Start
from gclr.graph.encoder import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, EncoderSpec, embed, resolve_encoder
from gclr.graph.features import Featuriser
from gclr.graph.graph import Graph
from gclr.graph.language import is_english
from gclr.graph.linalg import row_sample
from gclr.graph.readers import load_graph
from gclr.graph.views import Views, build_views
from gclr.hardware import without_cuda
from gclr.progress import Progress
from gclr.runtime.encoder_stream import encode_texts
from gclr.runtime.ray_cluster import RayCluster
from gclr.runtime.trials import Outcome, results_of
from gclr.settings import ClusterSettings, RunSettings
from gclr.storage import Location, locate
from gclr.store import open_store
from gclr.workflows.engines import Engines, cache_folder
from gclr.workflows.saved_model import Space, text_hashes
from gclr.workflows.trainer import Trainer

_TEXTS_FOR_LANGUAGE = 300
_SAVED_COLUMNS = 48


class Workbench:
    def __init__(self, graph: Graph, ray_cluster: RayCluster, cache: Location, progress: Progress) -> None:
        self.graph, self.ray_cluster, self.progress = graph, ray_cluster, progress
        self.texts_encoded = 0
        self._vectors = open_store(cache, "features")
        self._features: dict[str | None, tuple[Featuriser, np.ndarray]] = {}
        self._views: dict[tuple[Any, ...], Views] = {}
        self._counts: dict[tuple[Any, ...], list[Candidate]] = {}
        self._starts: dict[tuple[Any, ...], Outcome[Start]] = {}
        self._tables: dict[str, AnswerTable] = {}
        self.engines = Engines(ray_cluster, cache, progress)
        self.trainer = Trainer(ray_cluster, self.engines, open_store(cache, "weights"), progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.engines.__exit__(*error)

    def views(self, settings: RunSettings, also_encode: Sequence[str] = ()) -> Views:
        """`also_encode` are texts whose vectors will be wanted; encoded now, they need no second load."""
        if (key := _views_key(settings)) not in self._views:
            if settings.encoder not in self._features:
                self._features[settings.encoder] = self._node_features(settings, also_encode)
            with self.progress.stage("weigh the links"):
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

    def answer_table(self, path: str) -> AnswerTable:
        if path not in self._tables:
            self._tables[path] = read_answer_table(locate(path), self.graph.ids)
        return replace(self._tables[path], met={})

    def encoder_spec(self, settings: RunSettings) -> EncoderSpec | None:
        if settings.encoder == "tfidf" or (settings.encoder is None and self.graph.embedding is not None):
            return None
        name = settings.encoder or (ENGLISH_ENCODER if self._is_english else MULTILINGUAL_ENCODER)
        return resolve_encoder(name, self.ray_cluster.uses_gpus(settings.device))

    def vectors(
        self, settings: RunSettings, nodes: Sequence[int] | np.ndarray, more: Sequence[str], revision: str | None = None
    ) -> np.ndarray | None:
        """The encoder's, if there is one, of these nodes and then of `more` texts."""
        if (spec := self.encoder_spec(settings)) is None:
            return None
        spec = replace(spec, revision=revision or spec.revision)
        self.engines.release()
        on_gpu, texts = self.ray_cluster.uses_gpus(settings.device), itertools.chain(self.graph.text.of(nodes), more)
        stream = functools.partial(encode_texts, self.ray_cluster, on_gpu, settings.max_replicas, self.progress)
        vectors, encoded = embed(texts, len(nodes) + len(more), spec, stream, self._vectors, self.progress)
        self.texts_encoded += encoded
        return vectors

    def space(self, settings: RunSettings) -> Space:
        points = self.views(settings).coarse(_SAVED_COLUMNS)
        return Space(*self._features[settings.encoder], points, text_hashes(self.graph.text))

    @functools.cached_property
    def _is_english(self) -> bool:
        nodes = self.graph.nodes_with_text()
        return is_english(self.graph.text.of(nodes[row_sample(len(nodes), _TEXTS_FOR_LANGUAGE)]))

    def _node_features(self, settings: RunSettings, also_encode: Sequence[str]) -> tuple[Featuriser, np.ndarray]:
        if settings.encoder is None and self.graph.embedding is not None:
            return Featuriser.fit(None, self.graph.embedding)
        with self.progress.stage("encode the texts"):
            if (vectors := self.vectors(settings, range(len(self.graph)), also_encode)) is None:
                return Featuriser.fit(self.graph.text, None)
            # Shared words would group texts by their language.
            return Featuriser.fit(self.graph.text if self._is_english else None, vectors[: len(self.graph)])

    def _k(self, settings: ClusterSettings) -> int:
        return settings.k or self.cluster_counts(settings)[0].k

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
    with progress.stage("read the graph"):
        loaded = load_graph(graph, edges, cache=folder, columns=settings)
    with (
        without_cuda() if settings.device == "cpu" else nullcontext(),
        RayCluster(address) as ray_cluster,
        Workbench(loaded, ray_cluster, folder, progress) as bench,
    ):
        yield bench


def _views_key(settings: RunSettings) -> tuple[Any, ...]:
    return settings.encoder, settings.link_weight
