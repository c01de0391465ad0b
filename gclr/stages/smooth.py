"""Smooth the features over similar texts, and over the links: a stage for each sparse product."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gclr.io.arrays import array, sparse
from gclr.io.graph import Graph
from gclr.io.shards import Shards
from gclr.settings.method import METHOD, Diffusion
from gclr.stages.features import features_in
from gclr.stages.runner import Stages
from gclr.views.anchors import Anchors, Surroundings
from gclr.views.diffusion import clenshaw_step, series
from gclr.views.views import LINK_VIEWS, similar_pairs

_WORTH_TORCH = 20_000  # nodes


@dataclass(frozen=True)
class LookUp:
    graph: Graph
    features: Shards
    anchors: Anchors
    surroundings: Shards

    def __call__(self, shard: int) -> None:
        own = features_in(self.features.read(shard))
        more = {"says_something": own.joined.any(1), "degree": self.graph.adjacency_of(shard).sum(1)}
        self.surroundings.write(shard, vars(self.anchors.look_up(own)) | more)


def surroundings_in(table: pa.Table) -> Surroundings:
    return Surroundings(*(array(table, name) for name in ("similar", "smoothed", "novelty")))


def to_anchors(table: pa.Table, width: int) -> sp.csr_array:
    """From each of these rows of the surroundings that has a text to its nearest anchors."""
    similar, has_text = array(table, "similar"), array(table, "says_something")
    starts = np.concatenate([[0], np.cumsum(has_text) * similar.shape[1]])
    return sp.csr_array((np.ones(starts[-1], np.float32), similar[has_text].ravel(), starts), (len(similar), width))


def write_walk(walk: Shards, shard: int, links: sp.csr_array, degree: np.ndarray, **more: np.ndarray) -> None:
    """A step of the random walk D⁻¹(A + I). The weights get half of the scaling, so that half precision holds them."""
    scale = degree.astype(np.float32) ** -0.5
    looped = links + sp.eye_array(*links.shape, k=shard * walk.sharding.shard_nodes, dtype=np.float32)
    looped.data *= np.repeat(scale, np.diff(looped.indptr))
    walk.write(shard, {"neighbours": looped, "scale": scale, **more})


@dataclass(frozen=True)
class SimilarTexts:
    """The graph of them. A node leads to its nearest anchors, and an anchor also to the anchors that lead to it."""

    surroundings: Shards
    among_anchors: sp.csr_array

    @classmethod
    def of(cls, surroundings: Shards, anchors: Anchors) -> "SimilarTexts":
        first = surroundings.take(np.arange(anchors.nodes[-1] + 1), "similar", "says_something")
        among = similar_pairs(array(first, "similar"), array(first, "says_something"), len(first))
        among.resize(len(first), surroundings.sharding.node_count)
        return cls(surroundings, among)

    def adjacency_of(self, shard: int) -> sp.csr_array:
        nodes, (count, width) = self.surroundings.sharding.nodes(shard), self.among_anchors.shape
        among = self.among_anchors[nodes[nodes < count]]
        rows = self.surroundings.read(shard, "similar", "says_something")
        return sp.vstack([among, to_anchors(rows, width)[among.shape[0] :]], "csr")


@dataclass(frozen=True)
class PrepareWalk:
    """Â is the walk between two scalings."""

    graph: Graph
    tethers: SimilarTexts | None
    walk: Shards

    def __call__(self, shard: int) -> None:
        links = self.graph.adjacency_of(shard)
        if self.tethers is not None:
            links = links + np.float32(METHOD.tether) * self.tethers.adjacency_of(shard)
        degree = links.sum(1) + 1
        write_walk(self.walk, shard, links, degree, origin_scale=degree.astype(np.float32) ** -0.5)


@dataclass(frozen=True)
class Step:
    features: Shards
    walk: Shards
    diffusion: Diffusion
    step: int
    result: Shards
    last: Shards | None
    before_last: Shards | None
    is_final: bool

    def __call__(self, shard: int) -> None:
        walk, count = self.walk.read(shard), self.walk.sharding.node_count
        single, product, half = _by_torch() if count >= _WORTH_TORCH else _BY_SCIPY
        origin_scale = single(array(walk, "origin_scale")[:, None])
        origin = single(array(self.features.read(shard, "joined"), "joined")) * origin_scale
        carried = before_last = inflow = None
        if self.last is not None:
            carried = product(sparse(walk, "neighbours", count), self.last.whole("spread"))
            carried *= single(array(walk, "scale")[:, None])
        if self.before_last is not None:
            before_last = single(array(self.before_last.read(shard), "spread"))
        if "inflow" in walk.column_names:
            inflow = single(array(walk, "inflow"))
        spread = clenshaw_step(self.diffusion, self.step, origin, carried, before_last, inflow)
        self.result.write(shard, {"spread": half(spread / origin_scale if self.is_final else spread)})


def diffuse_shards(stages: Stages, name: str, features: Shards, walk: Shards, has_inflow: bool = False) -> Shards:
    """A machine reads the whole of the last step, and so needs no shuffle."""
    steps, done = len(series(diffusion := LINK_VIEWS[name], has_inflow)), list[Shards]()
    for step in range(steps):
        result = stages.shards(f"{name}-{step}", walk.sharding)
        before_last, last = [None, None, *done][-2:]
        function = Step(features, walk, diffusion, step, result, last, before_last, step == steps - 1)
        stages.within(f"{name}-step-{step}").run("step over the links", function, walk.sharding)
        stages.drop(*done[-2:-1])
        done.append(result)
    stages.drop(walk, *done[-2:-1])
    return done[-1]


def over_links(stages: Stages, graph: Graph, features: Shards, anchors: Anchors, around: Shards) -> dict[str, Shards]:
    views = {}
    for name, tethers in zip(LINK_VIEWS, (None, SimilarTexts.of(around, anchors)), strict=True):
        walk = stages.shards(f"{name}-walk", graph.sharding)
        stages.within(name).run("prepare the links", PrepareWalk(graph, tethers, walk), graph.sharding)
        views[name] = diffuse_shards(stages, name, features, walk)
    return views


Kernels = tuple[Callable[[np.ndarray], Any], Callable[[sp.csr_array, np.ndarray], Any], Callable[[Any], np.ndarray]]
_BY_SCIPY: Kernels = (
    lambda values: values.astype(np.float32),
    lambda links, whole: links @ whole.astype(np.float32),
    lambda values: values.astype(np.float16),
)


def _by_torch() -> Kernels:
    """It multiplies in half precision, and converts many times faster, but takes seconds to import."""
    import torch

    def product(links: sp.csr_array, whole: np.ndarray) -> torch.Tensor:
        places, starts, weights = map(torch.from_numpy, (links.indices, links.indptr[:-1], links.data))
        summed = torch.nn.functional.embedding_bag(
            places, torch.from_numpy(whole), starts, mode="sum", per_sample_weights=weights.half()
        )
        return summed.float()

    return lambda values: torch.tensor(values).float(), product, lambda values: values.half().numpy()
