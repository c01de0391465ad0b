"""What the graph holds about a node, cut to the length that a model reads."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.io.graph import Graph, nearest_in_turn
from gclr.llm.prompt import Document
from gclr.settings import PredictorSettings


@dataclass(frozen=True)
class Neighbourhood:
    node_id: str
    document: Document
    openings: tuple[Document, ...]  # of the neighbours
    linked_classes: tuple[str, ...]  # of the neighbours whose label may be shown, the commonest first


@dataclass(frozen=True)
class Reader:
    """`shown` are the only labels that it knows of, as places among the `names`."""

    settings: PredictorSettings
    characters: int
    shown: Evidence = field(default_factory=Evidence.none)
    names: Sequence[str] = ()

    def neighbourhoods(self, graph: Graph, nodes: np.ndarray) -> list[Neighbourhood]:
        around = self._neighbours(graph, nodes)
        others = np.array(list(itertools.chain.from_iterable(around)), int)
        texts, labels = graph.texts(others), self.shown.labels_of(others).tolist()
        found, end = [], 0
        for node_id, own, count in zip(
            graph.ids(nodes), graph.shown(nodes, self.characters), map(len, around), strict=True
        ):
            first, end = end, end + count
            linked = (text for text in texts[first:end] if text.strip())
            openings = tuple(Document.excerpt(text, self.characters // 3) for text in linked)
            known = Counter(label for label in labels[first:end] if label != NO_ANSWER)
            classes = tuple(self.names[label] for label, _ in known.most_common() if self.settings.neighbour_labels)
            found.append(Neighbourhood(node_id, Document.digest(own, self.characters), openings, classes))
        return found

    def _neighbours(self, graph: Graph, nodes: np.ndarray) -> list[list[int]]:
        """Nearer ones first, and never the node itself. No seed has a say, so that runs share summaries.

        An update reads none of its run's nodes, whose texts are not at hand.
        """
        most, found = self.settings.neighbours, [{node: None} for node in nodes.tolist()]
        owners, ring = list(range(len(nodes))), nodes.tolist()
        for _ in range(0 if self.settings.context == "node" else self.settings.hops):
            links = nearest_in_turn(graph.adjacency(np.array(ring, int)), nodes[owners], most + 1)
            starts, others, reached = links.indptr.tolist(), links.indices.tolist(), []
            for row, owner in enumerate(owners):
                for other in others[starts[row] : starts[row + 1]]:
                    if len(found[owner]) <= most and other not in found[owner] and other < len(graph):
                        found[owner][other] = None
                        reached.append((owner, other))
            if not (reached := [(owner, other) for owner, other in reached if len(found[owner]) <= most]):
                break
            owners, ring = map(list, zip(*reached, strict=True))
        return [list(each)[1:] for each in found]
