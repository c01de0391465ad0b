"""The terms that set each class apart, from its fit nodes and those that the graph model is surest of."""

import numpy as np

from gclr.evidence.beliefs import Beliefs
from gclr.io.graph import Graph
from gclr.methods.vgrl.split import Labelled
from gclr.views.keywords import distinctive_keywords, keyword_source

_TERMS = 20
_SAMPLE = 400


def class_terms(graph: Graph, fit: Labelled, beliefs: Beliefs) -> list[tuple[str, ...]]:
    """A dozen examples alone would yield their own authors' names and turns of phrase.

    `beliefs` are those of the graph's first nodes.
    """
    guessed, random, texts = beliefs.best, np.random.default_rng(0), []
    guessed[fit.nodes[fit.nodes < len(guessed)]] = -1
    for index in range(beliefs.class_count):
        likely = np.flatnonzero(guessed == index)
        sure = likely[np.argsort(-beliefs.confidence[likely], kind="stable")[: len(likely) * 2 // 3]]
        members = [*random.permutation(fit.nodes[fit.classes == index]), *random.permutation(sure)]
        texts.append([keyword_source(text) for text in graph.texts(members[:_SAMPLE])])
    return distinctive_keywords(texts, _TERMS)
