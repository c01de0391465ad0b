"""What each node's own text says: its embedding, and the features made of that and of its words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from gclr.io.arrays import array
from gclr.io.caches import Cache
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.io.shards import Shards, node_blocks
from gclr.llm.encoder import EncodeStream, LocalEncoder, embed, text_blocks
from gclr.llm.encoder_spec import EncoderSpec
from gclr.stages.executor import Executor, Needs
from gclr.stages.runner import Stages
from gclr.views.bridge import Minority
from gclr.views.features import Features, Featuriser
from gclr.views.language import are_foreign
from gclr.views.linalg import unit_rows

FITTED_NODES = 50_000
_KINDS = ("embedding", "topics", "boilerplate")
_FEWEST_COUNTED = 30


@dataclass(frozen=True)
class Encode:
    """Writes `embedding` and `is_foreign`.

    `more` are texts whose vectors will be wanted: put in the cache now, they need no reload.
    """

    graph: Graph
    spec: EncoderSpec
    stream: EncodeStream
    cache: Cache
    vectors: Shards
    more: Sequence[str] = ()
    progress: Progress | None = None
    known: Shards | None = None  # nodes whose `row` there is not -1 need no vector
    minority: Minority | None = None

    def __call__(self, shard: int) -> int:
        """Returns how many texts the cache lacked."""
        nodes, more = self.graph.sharding.nodes(shard), self.more if shard == 0 else ()
        is_wanted = np.full(len(nodes), True) if self.known is None else array(self.known.read(shard), "row") < 0
        wanted = nodes[is_wanted] if is_wanted.any() else nodes[:1]  # one shows the width
        texts = (text for part in (self.graph.stream(wanted), more) for text in part)
        found, encoded = embed(texts, len(wanted) + len(more), self.spec, self.stream, self.cache, self.progress)
        vectors = np.zeros((len(nodes), found.shape[1]), np.float32)
        vectors[wanted - nodes[0]] = found[: len(wanted)]
        is_foreign = np.full(len(nodes), False)
        if self.minority:
            is_foreign[wanted - nodes[0]] = are_foreign(self.graph.stream(wanted), self.minority.main)
        if self.minority and (bridge := self.minority.bridge) and len(foreign := nodes[is_foreign]):
            spec = replace(EncoderSpec(**bridge.encoder), dtype=self.spec.dtype)
            found, _ = embed(self.graph.stream(foreign), len(foreign), spec, self.stream, self.cache, None)
            vectors[is_foreign] = bridge(found)
        vectors[~self.graph.column("has_text", nodes)] = 0  # a blank text says nothing
        self.vectors.write(shard, {"embedding": vectors, "is_foreign": is_foreign})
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
        tfidf = None if words is None else words.weigh(_native_texts(self.graph, self.vectors, nodes))
        vectors = None if self.vectors is None else array(self.vectors.read(shard, "embedding"), "embedding")
        own = self.featuriser.features(tfidf, vectors, array(self.graph.nodes.read(shard, "text_hash"), "text_hash"))
        for rows in node_blocks(len(nodes)) if self.as_noise else ():
            own.joined[rows] = noise_rows(own.joined[rows].shape, nodes[rows.start])
        columns = {"joined": own.joined.astype(np.float16), "text_hash": own.text_hashes, **own.kinds}
        if self.graph.cleaned and "marks" in self.graph.cleaned.shards.names():
            # It decides no group, but answers may follow it.
            columns["boilerplate"] = self.graph.cleaned_column("marks", nodes)
        self.features.write(shard, columns if tfidf is None else columns | {"words": tfidf})
        return bool(own.joined.any())


def _native_texts(graph: Graph, vectors: Shards | None, nodes: np.ndarray) -> Iterator[str]:
    """The words of a text in another language would only group it by that."""
    if vectors is None or "is_foreign" not in vectors.names():
        return graph.stream(nodes)
    is_foreign = array(vectors.take(nodes, "is_foreign"), "is_foreign")
    return ("" if foreign else text for text, foreign in zip(graph.stream(nodes), is_foreign, strict=True))


def distinct(graph: Graph, count: int) -> np.ndarray:
    """Those of the first nodes that say something, and not what an earlier one says."""
    nodes = graph.first(count)
    firsts = np.sort(np.unique(graph.cleaned_column("key", nodes), return_index=True)[1])
    return enough_of(firsts[~graph.cleaned_column("is_empty", firsts)], enough_of(firsts, nodes))


def enough_of(some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """Too few would leave nothing to fit."""
    return some if len(some) >= min(_FEWEST_COUNTED, 0.8 * len(everyone)) else everyone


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
        texts = _native_texts(graph, vectors, nodes) if with_words else None
        return Featuriser.fit(texts, embeddings, distinct(graph, FITTED_NODES))

    featuriser, features = stages.once("featuriser", Featuriser, fit), stages.shards("features", graph.sharding)
    is_mute = not any(stages.run("make features", Featurise(graph, vectors, featuriser, features), graph.sharding))
    if is_mute:
        stages.run("make noise", Featurise(graph, vectors, featuriser, features, as_noise=True), graph.sharding)
    return featuriser, features, is_mute


def features_in(table: pa.Table) -> Features:
    kinds = {name: array(table, name) for name in _KINDS if name in table.column_names}
    return Features(array(table, "joined").astype(np.float32), kinds, array(table, "text_hash"))


def feature_columns(features: Shards) -> list[str]:
    return [name for name in features.names() if name in ("joined", "text_hash", *_KINDS)]
