"""A first guess at nodes, from how like each class's name and description their texts are."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from gclr.codebook import Codebook, spoken
from gclr.graph.beliefs import Beliefs
from gclr.graph.graph import Graph
from gclr.graph.linalg import row_sample, unit_rows
from gclr.graph.views import Views
from gclr.graph.words import Words
from gclr.labelling.evidence import Evidence

_SAMPLE, _SAMPLE_PER_CLASS, _LARGEST_SAMPLE = 10_000, 100, 30_000
_KEPT_CLASSES, _KEPT_FOR_ALL = 40, 12
_SHARED_WORDS_WEIGHT = 0.5  # beside the encoder's 1
_USUAL_SHARE = 0.5  # a class that is like every text may be vaguely named, or may be large: half of that is taken off
_SHARPNESS = 1.5  # logits per standard deviation
_NEIGHBOURS_SHARE = 0.7

# An encoder's vectors of these nodes and then of these texts; None if there is no encoder.
Vectors = Callable[[np.ndarray, list[str]], np.ndarray | None]


def class_texts(codebook: Codebook) -> list[str]:
    return [f"{spoken(each.name)}. {each.description}".removesuffix(". ") for each in codebook.classes]


class Wording:
    """`evidence` is about a sample of the nodes. It is empty if nothing likens any text to any class."""

    def __init__(self, graph: Graph, codebook: Codebook, vectors: Vectors) -> None:
        self._graph, self._vectors, self._classes = graph, vectors, class_texts(codebook)
        nodes, count = graph.nodes_with_text(), len(codebook.classes)
        nodes = nodes[row_sample(len(nodes), int(np.clip(_SAMPLE_PER_CLASS * count, _SAMPLE, _LARGEST_SAMPLE)))]
        self._words = Words.fit(graph.text.of(nodes))[0]
        kinds = self._likenesses(nodes) if len(nodes) else []
        if not any(likeness.any() for _, likeness in kinds):
            self.evidence = Evidence.certain(nodes[:0], nodes[:0], count)
            return
        self._usual = [_USUAL_SHARE * likeness.mean(0) for _, likeness in kinds]
        self._scales = [weight / _spread(likeness) for weight, likeness in kinds]
        scores = self._scores(kinds)
        self._sharpness = _SHARPNESS / _spread(scores)
        said = Beliefs.collect(
            lambda rows: softmax(self._sharpness * scores[rows], 1), len(nodes), count, _KEPT_CLASSES
        )
        self.evidence = Evidence(nodes, said)

    def of_every_node(self, views: Views) -> Beliefs:
        """Mixed with its neighbours', in whichever graph they agree with it more."""

        def probabilities(block: slice) -> np.ndarray:
            return softmax(self._sharpness * self._scores(self._likenesses(np.arange(block.start, block.stop))), 1)

        own = Beliefs.collect(probabilities, len(self._graph), len(self._classes), _KEPT_FOR_ALL)

        def agreement(links: sp.csr_array) -> float:
            sample = links[self.evidence.nodes].tocoo()
            same = own.classes[self.evidence.nodes[sample.row], 0] == own.classes[sample.col, 0]
            sure = own.confidence[self.evidence.nodes[sample.row]] * own.confidence[sample.col] * sample.data
            return float(sure @ same / max(sure.sum(), 1e-9))

        return own.with_neighbours(max((views.blended, views.links), key=agreement), _NEIGHBOURS_SHARE)

    def _likenesses(self, nodes: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """A weight and a [nodes, classes] matrix: by shared words, and by the encoder."""
        kinds, count = [], len(self._classes)
        if self._words:
            shared = self._words.weigh(self._graph.text.of(nodes)) @ self._words.weigh(self._classes).T
            kinds.append((_SHARED_WORDS_WEIGHT, shared.toarray()))
        if (vectors := self._vectors(nodes, self._classes)) is not None:
            kinds.append((1.0, unit_rows(vectors[:-count]) @ unit_rows(vectors[-count:]).T))
        return kinds

    def _scores(self, kinds: list[tuple[float, np.ndarray]]) -> np.ndarray:
        parts = zip(kinds, self._usual, self._scales, strict=True)
        return np.sum([scale * (likeness - usual) for (_, likeness), usual, scale in parts], axis=0)


def _spread(likeness: np.ndarray) -> float:
    return max(float(np.sqrt(likeness.var(0).mean())), 1e-3)
