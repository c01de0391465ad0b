"""What the graph holds about a node, cut to the length that a model reads."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gclr.io.graph import Graph
from gclr.llm.prompt import Document
from gclr.settings import PredictorSettings


@dataclass(frozen=True)
class Neighbourhood:
    node_id: str
    document: Document
    openings: tuple[Document, ...]  # of the neighbours
    linked_classes: tuple[str, ...]  # of the neighbours whose label may be shown, the commonest first


def neighbourhood(
    graph: Graph, node: int, settings: PredictorSettings, characters: int, shown_labels: Mapping[int, str]
) -> Neighbourhood:
    around = _neighbours(graph, node, settings)
    own, *others = graph.text.of([node, *around])
    known = Counter(shown_labels[other] for other in around if other in shown_labels)
    return Neighbourhood(
        graph.ids[node],
        Document.excerpt(own, characters),
        tuple(Document.excerpt(text, characters // 3) for text in others if text.strip()),
        tuple(name for name, _ in known.most_common()) if settings.neighbour_labels else (),
    )


def _neighbours(graph: Graph, node: int, settings: PredictorSettings) -> list[int]:
    """Nearer ones first, and never the node itself. Seeded by the node alone, so that runs share summaries."""
    random, found, ring = np.random.default_rng(node), [node], [node]
    for _ in range(0 if settings.context == "node" else settings.hops):
        if len(found) > settings.neighbours or not ring:
            break
        ring = random.permutation(np.setdiff1d(np.concatenate(list(map(graph.neighbours, ring))), found)).tolist()
        found += ring
    return found[1 : settings.neighbours + 1]
