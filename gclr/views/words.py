"""TF-IDF."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from gclr.views.language import with_spaces

_MAX_CHARACTERS = 20_000
_MAX_VOCABULARY = 50_000
_vectorizer = partial(TfidfVectorizer, sublinear_tf=True, dtype=np.float32)


@dataclass(frozen=True)
class Words:
    vocabulary: list[str]
    idf: np.ndarray

    @classmethod
    def fit(cls, texts: Iterable[str], with_stop_words: bool = False) -> tuple["Words", sp.csr_array | None]:
        """Also returns the [texts, words] weights, if there are words. Only those that two texts share relate them."""
        weights = _vectorizer(min_df=2, max_features=_MAX_VOCABULARY, stop_words=None if with_stop_words else "english")
        try:
            tfidf = sp.csr_array(weights.fit_transform(map(_readable, texts)))
        except ValueError:  # no word occurs twice
            return cls([], np.zeros(0, np.float32)), None
        return cls(weights.get_feature_names_out().tolist(), weights.idf_), tfidf

    def weigh(self, texts: Iterable[str]) -> sp.csr_array:
        if not self.vocabulary:
            return sp.csr_array((sum(1 for _ in texts), 0), dtype=np.float32)
        return sp.csr_array(self._weights.transform(map(_readable, texts)))

    def content_words(self, tfidf: sp.csr_array) -> np.ndarray:
        """How many different ones each text has."""
        return (tfidf > 0) @ self.is_content.astype(np.float32)

    @cached_property
    def is_content(self) -> np.ndarray:
        return np.array([word not in ENGLISH_STOP_WORDS for word in self.vocabulary], bool)

    @cached_property
    def _weights(self) -> TfidfVectorizer:
        weights = _vectorizer(vocabulary=self.vocabulary)
        weights.idf_ = self.idf
        return weights


def _readable(text: str) -> str:
    return with_spaces(text[:_MAX_CHARACTERS])
