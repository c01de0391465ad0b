"""The terms that set each class apart, from its fit nodes and those that the graph model is surest of."""

import numpy as np

from gclr.io.graph import Graph
from gclr.methods.vgrl.split import Labelled
from gclr.views.keywords import distinctive_keywords

_TERMS = 20
_SAMPLE = 400


def class_terms(graph: Graph, fit: Labelled, probabilities: np.ndarray) -> list[tuple[str, ...]]:
    """A dozen examples alone would yield their own authors' names and turns of phrase."""
    guessed, random, texts = probabilities.argmax(1), np.random.default_rng(0), []
    guessed[fit.nodes] = -1
    for index in range(probabilities.shape[1]):
        likely = np.flatnonzero(guessed == index)
        sure = likely[np.argsort(-probabilities[likely, index], kind="stable")[: len(likely) * 2 // 3]]
        members = [*random.permutation(fit.nodes[fit.classes == index]), *random.permutation(sure)]
        texts.append(graph.texts(members[:_SAMPLE]))
    return distinctive_keywords(texts, _TERMS)
