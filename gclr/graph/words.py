"""The words of every node, counted once for both features and keywords."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.utils.extmath import randomized_svd

_MAX_CHARACTERS = 20_000
_MAX_VOCABULARY = 50_000


@dataclass(frozen=True)
class Words:
    vocabulary: np.ndarray
    tfidf: sp.csr_array  # [nodes, words]


def count_words(texts: Sequence[str]) -> Words:
    """Only words that two nodes share can relate them."""
    counter = CountVectorizer(min_df=2, stop_words="english", max_features=_MAX_VOCABULARY, dtype=np.float32)
    try:
        counts = counter.fit_transform(text[:_MAX_CHARACTERS] for text in texts)
    except ValueError:  # no word occurs twice
        return Words(np.array([], dtype=object), sp.csr_array((len(texts), 0), dtype=np.float32))
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    return Words(counter.get_feature_names_out(), sp.csr_array(tfidf, dtype=np.float32))


def topic_directions(words: Words, count: int) -> np.ndarray:
    """[words, ≤ count]: the strongest singular directions of TF-IDF, strongest first."""
    if len(words.vocabulary) == 0:
        return np.zeros((0, 1), np.float32)
    return randomized_svd(words.tfidf, min(count, *words.tfidf.shape), n_iter=5, random_state=0)[2].T
