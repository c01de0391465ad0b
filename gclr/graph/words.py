"""TF-IDF."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from gclr.graph.language import with_spaces

_MAX_CHARACTERS = 20_000
_MAX_VOCABULARY = 50_000
_vectorizer = partial(TfidfVectorizer, stop_words="english", sublinear_tf=True, dtype=np.float32)


class Words:
    def __init__(self, vocabulary: list[str], idf: np.ndarray) -> None:
        self.vocabulary, self.idf = vocabulary, idf
        if vocabulary:
            self._weights = _vectorizer(vocabulary=vocabulary)
            self._weights.idf_ = idf

    @classmethod
    def fit(cls, texts: Iterable[str]) -> tuple["Words", sp.csr_array]:
        """Also returns these texts' [texts, words] weights. Only words that two of them share can relate them."""
        weights = _vectorizer(min_df=2, max_features=_MAX_VOCABULARY)
        try:
            tfidf = sp.csr_array(weights.fit_transform(map(_readable, texts)))
        except ValueError:  # no word occurs twice
            return cls([], np.zeros(0, np.float32)), sp.csr_array((0, 0), dtype=np.float32)
        return cls(weights.get_feature_names_out().tolist(), weights.idf_), tfidf

    def __bool__(self) -> bool:
        return bool(self.vocabulary)

    def weigh(self, texts: Iterable[str]) -> sp.csr_array:
        return sp.csr_array(self._weights.transform(map(_readable, texts)))


def _readable(text: str) -> str:
    return with_spaces(text[:_MAX_CHARACTERS])
