"""The usual baseline for node classification: Kipf and Welling's two-layer GCN, stopped by validation accuracy."""

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn import functional
from torch_geometric.nn import GCN

from gclr.methods.vgrl.split import Split

_EPOCHS = 200


def gcn_classes(features: np.ndarray, links: sp.csr_array, split: Split, seed: int) -> np.ndarray:
    torch.manual_seed(seed)
    inputs, edge_index = torch.tensor(features), torch.tensor(np.stack(links.nonzero()), dtype=torch.long)
    network = GCN(features.shape[1], 64, num_layers=2, out_channels=len(split.names), dropout=0.5)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    by_epoch = []
    for _ in range(_EPOCHS):
        optimiser.zero_grad()
        logits = network.train()(inputs, edge_index)[split.fit.nodes]
        functional.cross_entropy(logits, torch.tensor(split.fit.classes)).backward()
        optimiser.step()
        with torch.no_grad():
            by_epoch.append(network.eval()(inputs, edge_index).argmax(1).numpy())
    return max(reversed(by_epoch), key=lambda classes: split.validation.accuracy(classes[split.validation.nodes]) or 0)
