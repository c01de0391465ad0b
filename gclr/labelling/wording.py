"""A first guess at a sample of the nodes, from how like each class's name and description their texts are."""

import numpy as np
from scipy.special import softmax

from gclr.codebook import Codebook
from gclr.graph.beliefs import Beliefs
from gclr.graph.graph import Graph
from gclr.graph.linalg import row_sample, unit_rows
from gclr.graph.words import Words
from gclr.labelling.evidence import Evidence
from gclr.verbal.split import spoken

_SAMPLE, _SAMPLE_PER_CLASS, _LARGEST_SAMPLE = 10_000, 100, 50_000
_KEPT_CLASSES = 40
_SHARED_WORDS_WEIGHT = 0.5  # beside the encoder's 1
_USUAL_SHARE = 0.5  # a class that is like every text may be vaguely named, or may be large: half of that is taken off
_SHARPNESS = 1.5  # logits per standard deviation


def sampled_nodes(graph: Graph, class_count: int) -> np.ndarray:
    nodes = graph.nodes_with_text()
    return nodes[row_sample(len(nodes), int(np.clip(_SAMPLE_PER_CLASS * class_count, _SAMPLE, _LARGEST_SAMPLE)))]


def class_texts(codebook: Codebook) -> list[str]:
    return [f"{spoken(each.name)}. {each.description}".removesuffix(". ") for each in codebook.classes]


def by_wording(graph: Graph, codebook: Codebook, nodes: np.ndarray, vectors: np.ndarray | None) -> Evidence:
    """`vectors` are an encoder's, of the nodes and then of the `class_texts`. Nodes like no class are left out."""
    count = len(codebook.classes)
    likeness = np.zeros((len(nodes), count), np.float32)
    if words := Words(graph.text.of(nodes)):
        likeness += _SHARED_WORDS_WEIGHT * _standardised((words.tfidf @ words.weigh(class_texts(codebook)).T).toarray())
    if vectors is not None and len(nodes):
        likeness += _standardised(unit_rows(vectors[:-count]) @ unit_rows(vectors[-count:]).T)
    if not likeness.any():
        return Evidence.certain(nodes[:0], nodes[:0], count)
    likeness *= _SHARPNESS / _spread(likeness)
    return Evidence(nodes, Beliefs.collect(lambda rows: softmax(likeness[rows], 1), len(nodes), count, _KEPT_CLASSES))


def _standardised(likeness: np.ndarray) -> np.ndarray:
    return (likeness - _USUAL_SHARE * likeness.mean(0)) / _spread(likeness)


def _spread(likeness: np.ndarray) -> float:
    return max(float(np.sqrt(likeness.var(0).mean())), 1e-3)
