"""What each node's own text says: its embedding, and the features made of that and of its words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from gclr.io.arrays import array
from gclr.io.caches import Cache
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.io.shards import Shards, node_blocks
from gclr.llm.encoder import EncoderSpec, EncodeStream, LocalEncoder, embed, text_blocks
from gclr.stages.executor import Executor, Needs
from gclr.stages.runner import Stages
from gclr.views.features import Features, Featuriser
from gclr.views.linalg import unit_rows

FITTED_NODES = 50_000
_KINDS = ("embedding", "topics")


@dataclass(frozen=True)
class Encode:
    """Writes `embedding`. `more` are texts whose vectors will be wanted: put in the cache now, they need no reload."""

    graph: Graph
    spec: EncoderSpec
    stream: EncodeStream
    cache: Cache
    vectors: Shards
    more: Sequence[str] = ()
    progress: Progress | None = None
    known: Shards | None = None  # nodes whose `row` there is not -1 need no vector

    def __call__(self, shard: int) -> int:
        """Returns how many texts the cache lacked."""
        nodes, more = self.graph.sharding.nodes(shard), self.more if shard == 0 else ()
        is_wanted = np.full(len(nodes), True) if self.known is None else array(self.known.read(shard), "row") < 0
        wanted = nodes[is_wanted] if is_wanted.any() else nodes[:1]  # one shows the width
        texts = (text for part in (self.graph.stream(wanted), more) for text in part)
        found, encoded = embed(texts, len(wanted) + len(more), self.spec, self.stream, self.cache, self.progress)
        vectors = np.zeros((len(nodes), found.shape[1]), np.float32)
        vectors[wanted - nodes[0]] = found[: len(wanted)]
        vectors[~self.graph.column("has_text", nodes)] = 0  # a blank text says nothing
        self.vectors.write(shard, {"embedding": vectors})
        return encoded


def encode_on_workers(
    executor: Executor, needs: Needs, spec: EncoderSpec, texts: Sequence[str]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """An `EncodeStream` for the driver's texts: a single shard's, or those of shards that workers cannot reach."""
    blocks = text_blocks(texts)
    tasks = [texts[block.start : block.stop] for block in blocks]
    for place, vectors in executor.map(partial(LocalEncoder().encode, spec), tasks, needs):
        yield np.array(blocks[place]), vectors


@dataclass(frozen=True)
class Featurise:
    graph: Graph
    vectors: Shards | None
    featuriser: Featuriser
    features: Shards
    as_noise: bool = False

    def __call__(self, shard: int) -> bool:
        """Returns whether any text says something."""
        nodes, words = self.graph.sharding.nodes(shard), self.featuriser.words
        tfidf = None if words is None else words.weigh(self.graph.stream(nodes))
        vectors = None if self.vectors is None else array(self.vectors.read(shard, "embedding"), "embedding")
        own = self.featuriser.features(tfidf, vectors, array(self.graph.nodes.read(shard, "text_hash"), "text_hash"))
        for rows in node_blocks(len(nodes)) if self.as_noise else ():
            own.joined[rows] = noise_rows(own.joined[rows].shape, nodes[rows.start])
        columns = {"joined": own.joined.astype(np.float16), "text_hash": own.text_hashes, **own.kinds}
        self.features.write(shard, columns if tfidf is None else columns | {"words": tfidf})
        return bool(own.joined.any())


def noise_rows(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """The features of a graph whose texts say nothing: diffused, noise is a spectral embedding of the links."""
    return unit_rows(np.random.default_rng(seed).normal(size=shape))


def make_features(
    stages: Stages, graph: Graph, vectors: Shards | None, with_words: bool
) -> tuple[Featuriser, Shards, bool]:
    """Also returns whether the texts say nothing, so that the features are noise."""

    def fit() -> Featuriser:
        nodes = graph.first(FITTED_NODES)
        embeddings = None if vectors is None else array(vectors.take(nodes, "embedding"), "embedding")
        return Featuriser.fit(graph.stream(nodes) if with_words else None, embeddings, len(nodes))

    featuriser, features = stages.once("featuriser", Featuriser, fit), stages.shards("features", graph.sharding)
    is_mute = not any(stages.run("make features", Featurise(graph, vectors, featuriser, features), graph.sharding))
    if is_mute:
        stages.run("make noise", Featurise(graph, vectors, featuriser, features, as_noise=True), graph.sharding)
    return featuriser, features, is_mute


def features_in(table: pa.Table) -> Features:
    kinds = {name: array(table, name) for name in _KINDS if name in table.column_names}
    return Features(array(table, "joined").astype(np.float32), kinds, array(table, "text_hash"))


def feature_columns(featuriser: Featuriser) -> list[str]:
    kinds = zip(_KINDS, (featuriser.embedding_width, featuriser.words is not None), strict=True)
    return ["joined", "text_hash", *(name for name, is_there in kinds if is_there)]
