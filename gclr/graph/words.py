"""TF-IDF, and the topics that it reduces to."""

import itertools
from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import randomized_svd

from gclr.graph.linalg import row_sample
from gclr.graph.texts import Texts

_MAX_CHARACTERS = 20_000
_MAX_VOCABULARY = 50_000
_TOPICS = 128
_FITTED_TEXTS = 50_000
_TEXTS_PER_BLOCK = 10_000


class Words:
    """Only words that two nodes share can relate them. `tfidf` is [texts, words]."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._weights = TfidfVectorizer(
            min_df=2, stop_words="english", max_features=_MAX_VOCABULARY, sublinear_tf=True, dtype=np.float32
        )
        try:
            self.tfidf = sp.csr_array(self._weights.fit_transform(text[:_MAX_CHARACTERS] for text in texts))
        except ValueError:  # no word occurs twice
            self.tfidf = sp.csr_array((0, 0), dtype=np.float32)

    def __bool__(self) -> bool:
        return self.tfidf.shape[1] > 0

    def weigh(self, texts: Iterable[str]) -> sp.csr_array:
        return sp.csr_array(self._weights.transform(text[:_MAX_CHARACTERS] for text in texts))


def word_topics(texts: Texts) -> np.ndarray:
    """[nodes, topics]: TF-IDF along its strongest singular directions, which a sample of a large graph settles."""
    words = Words(texts.of(row_sample(len(texts), _FITTED_TEXTS)))
    if not words:
        return np.zeros((len(texts), 1), np.float32)
    directions = randomized_svd(words.tfidf, min(_TOPICS, *words.tfidf.shape), n_iter=5, random_state=0)[2].T
    if len(texts) <= _FITTED_TEXTS:
        return words.tfidf @ directions
    topics, unread = np.empty((len(texts), directions.shape[1]), np.float32), iter(texts)
    for first in range(0, len(texts), _TEXTS_PER_BLOCK):
        topics[first : first + _TEXTS_PER_BLOCK] = words.weigh(itertools.islice(unread, _TEXTS_PER_BLOCK)) @ directions
    return topics
