"""The start and the GNNs beside PyAGC's, from the same features. Imports and reading the arrays are not timed."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.loading import load_graph, sharded_views
from benchmarks.speed.results import Comparison, Finding, column, qualities
from benchmarks.speed.setting import Setting
from benchmarks.speed.sides import Figures
from gclr.clustering.gnn import GraphTensors
from gclr.clustering.gnn.registry import network_class
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.views.hardware import sparse_device
from gclr.views.neighbours import undirected

_EPOCHS = 30


def start(setting: Setting) -> Iterator[Finding]:
    arrays = setting.prepared(setting.cora).arrays
    ours, theirs = setting.in_turn(
        lambda seed: setting.ours("graphs:our_start", arrays=arrays, seed=seed),
        lambda seed: setting.peer("pyagc_side:ns4gc", arrays=arrays, seed=seed),
    )
    times = column(ours, "seconds"), column(theirs, "seconds")
    yield Comparison("The start on cora", "PyAGC's NS4GC", "s", *times, 20, qualities("NMI", "nmi", ours, theirs))


def epoch(setting: Setting) -> Iterator[Finding]:
    graph = setting.prepared(setting.arxiv_titles or setting.cora)
    for method in ("DMoN", "MinCut"):
        same = {"arrays": graph.arrays, "method": method, "epochs": _EPOCHS}
        ours, theirs = setting.in_turn(
            partial(lambda same, _: setting.ours("graphs:our_epoch", **same), same),
            partial(lambda same, _: setting.peer("pyagc_side:epoch", **same), same),
        )
        work = f"A {method} epoch on {'arxiv-titles' if setting.arxiv_titles else 'cora'}"
        yield Comparison(work, "PyAGC's", "ms", column(ours, "ms"), column(theirs, "ms"), 1.2)


def our_start(arrays: str, seed: int) -> Figures:
    """With the weighing of the links, which NS4GC does not do."""
    features, links, classes = _read(arrays)
    edges = pd.DataFrame(dict(zip(("src", "dst"), links.nonzero(), strict=True)))
    graph = load_graph(pd.DataFrame({"text": "", "embedding": list(features)}), edges)
    started = time.perf_counter()
    views = sharded_views(graph).sample
    fitted = DiffusionStart.fit(views, classes.max() + 1, seed)
    clusters = fitted.beliefs(views, fitted.weights).best[graph.nodes]
    return {"seconds": time.perf_counter() - started, "nmi": normalized_mutual_info_score(classes, clusters)}


def our_epoch(arrays: str, method: str, epochs: int) -> Figures:
    features, links, classes = _read(arrays)
    graph = GraphTensors(features, links)
    network = network_class(method.lower())(features.shape[1], int(classes.max()) + 1).to(sparse_device())
    network.pretrain(graph, 3)
    started = time.perf_counter()
    network.pretrain(graph, epochs)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return {"ms": 1000 * (time.perf_counter() - started) / epochs}


def _read(arrays: str) -> tuple[np.ndarray, sp.csr_array, np.ndarray]:
    with np.load(arrays) as stored:
        sources, targets = stored["links"]
        return stored["features"], undirected(sources, targets, len(stored["classes"])), stored["classes"]
