"""What all comparisons of one run share: the graphs as files, the model, the environments and a warm cache."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp

from benchmarks.loading import load_graph
from benchmarks.speed.sides import Figures, run_side, timed
from gclr.io.arrays import array
from gclr.pipeline.workbench import open_workbench
from gclr.runtime.embedded import LOOPBACK_ENVIRONMENT
from gclr.runtime.ray_cluster import WORKER_ENVIRONMENT
from gclr.settings import RunSettings

# Only vLLM's CPU build reads these: 4 GB for its KV cache, and all cores for the model.
_VLLM_ON_A_CPU = {"VLLM_CPU_KVCACHE_SPACE": "4", "VLLM_CPU_NUM_OF_RESERVED_CPU": "0"}
ENVIRONMENT = _VLLM_ON_A_CPU | dict(os.environ) | LOOPBACK_ENVIRONMENT | WORKER_ENVIRONMENT
ENVIRONMENT.pop("RAY_ADDRESS", None)


@dataclass(frozen=True)
class Prepared:
    """One graph, in the forms that the sides read."""

    text: Path  # a folder of nodes and edges
    embedded: Path  # the same with an `embedding` column
    arrays: Path  # an .npz of gclr's features, the links in both directions, and the classes
    classes: int


@dataclass(frozen=True)
class Setting:
    cora: str
    arxiv_titles: str | None
    model: str | None
    repeats: int
    peers_python: Path
    vllm_python: Path
    scratch: Path

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def ours(self, function: str, **arguments: Any) -> Figures:
        return run_side(Path(sys.executable), function, ENVIRONMENT, **arguments)

    def peer(self, function: str, **arguments: Any) -> Figures:
        return run_side(self.peers_python, function, ENVIRONMENT, **arguments)

    def on_vllm(self, function: str, **arguments: Any) -> Figures:
        return run_side(self.vllm_python, function, ENVIRONMENT, model=self.model, **arguments)

    def command(self, *arguments: object) -> float:
        return timed([sys.executable, "-m", "gclr", *arguments], ENVIRONMENT)

    def in_turn(self, *sides: Callable[[int], Figures]) -> list[list[Figures]]:
        """Each side's repeats. The sides alternate, so that a slow spell of the machine falls on all of them."""
        return [list(each) for each in zip(*([side(at) for side in sides] for at in range(self.repeats)), strict=True)]

    def prepared(self, source: str) -> Prepared:
        return _prepare(source, self.scratch)


@functools.cache
def _prepare(source: str, scratch: Path) -> Prepared:
    graph, folder = load_graph(source), scratch / f"graph-{_prepare.cache_info().misses}"
    settings = RunSettings(encoder="all-MiniLM-L6-v2")
    with open_workbench(source, None, settings, cache=scratch / "cache") as bench:
        spec = bench.viewing.encoder_spec(settings)
        assert spec is not None
        vectors = bench.viewing.vectors(spec, graph.texts)
        features = array(bench.viewing.views(settings).shards.features.take(graph.nodes, "joined"), "joined")
    ids, links = pa.array(graph.ids), sp.triu(graph.adjacency)
    nodes = pa.table({"id": ids, "text": graph.texts, "label": graph.given_labels})
    embedding = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    prepared = Prepared(folder / "text", folder / "embedded", folder / "arrays.npz", len(graph.label_names))
    for place, table in ((prepared.text, nodes), (prepared.embedded, nodes.append_column("embedding", embedding))):
        place.mkdir(parents=True)
        pq.write_table(table, place / "nodes.parquet")
        pq.write_table(pa.table({"src": ids.take(links.row), "dst": ids.take(links.col)}), place / "edges.parquet")
    np.savez(
        prepared.arrays,
        features=features.astype(np.float32),
        links=np.stack(graph.adjacency.nonzero()).astype(np.int64),
        classes=np.unique(np.array(graph.given_labels), return_inverse=True)[1],
    )
    return prepared
