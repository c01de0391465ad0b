"""PyAGC's side, in the peers' environment."""

import time

import numpy as np
import torch
from pyagc import models
from pyagc.clusters import KMeansClusterHead
from pyagc.encoders import GCN
from pyagc.transforms import GSSLTransform
from sklearn.metrics import normalized_mutual_info_score
from torch_geometric.data import Data
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.speed.sides import Figures

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_WIDTH = 64


def ns4gc(arrays: str, seed: int) -> Figures:
    """With the settings that PyAGC publishes for Cora."""
    graph, classes = _read(arrays)
    torch.manual_seed(seed)
    started = time.perf_counter()
    views = [GSSLTransform(p_feat_mask=0.2, p_edge_drop=0.3) for _ in range(2)]
    model = models.NS4GC(GCN(graph.num_features, _WIDTH, num_layers=2, cached=True), *views).to(_DEVICE)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, weight_decay=1e-5)
    for number in range(200):
        model.train_full(graph, optimiser, number, verbose=False)
    points = torch.nn.functional.normalize(model.infer_full(graph))
    clusters = KMeansClusterHead(int(classes.max()) + 1, random_state=seed).fit_predict(points).cpu()
    return {"seconds": time.perf_counter() - started, "nmi": normalized_mutual_info_score(classes, clusters)}


def epoch(arrays: str, method: str, epochs: int) -> Figures:
    """The columns, depth and widths of gclr's network, without its dropout. The quicker form of the links counts."""
    graph, classes = _read(arrays)
    count = int(classes.max()) + 1
    graph.x = graph.x[:, : max(16, 2 * count)].contiguous()
    timings = []
    for links in (graph.edge_index, to_torch_csr_tensor(graph.edge_index, size=graph.num_nodes)):
        model = getattr(models, method)(_Encoder(graph.num_features, count, links), count, count).to(_DEVICE)
        optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
        for number in range(-3, epochs):
            if number == 0:
                started = time.perf_counter()
            model.train_full(graph, optimiser, number, verbose=False)
        timings.append(time.perf_counter() - started)
    return {"ms": 1000 * min(timings) / epochs}


class _Encoder(torch.nn.Module):
    """PyAGC's losses need an edge list, but its GCN also takes a CSR matrix."""

    def __init__(self, inputs: int, outputs: int, links: torch.Tensor) -> None:
        super().__init__()
        self.gcn, self.links = GCN(inputs, _WIDTH, num_layers=2, out_channels=outputs, cached=True), links

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        return self.gcn(x, self.links)


def _read(arrays: str) -> tuple[Data, np.ndarray]:
    with np.load(arrays) as stored:
        graph = Data(x=torch.from_numpy(stored["features"]), edge_index=torch.from_numpy(stored["links"]))
        return graph.to(_DEVICE), stored["classes"]
