"""TF-IDF."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import regex
import scipy.sparse as sp

from gclr.views.excerpts import abridged

UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")  # Thai to Chinese
_MAX_CHARACTERS = 20_000
_MAX_VOCABULARY = 50_000
_LETTERS, _LETTERS_AND_SIGNS = re.compile(r"\w\w+"), regex.compile(r"\w\w+")  # `re` breaks a word at a vowel sign


@dataclass(frozen=True)
class Words:
    vocabulary: list[str]
    idf: np.ndarray
    has_signs: bool = False  # False in the runs of format 3 and before

    @classmethod
    def fit(cls, texts: Iterable[str], with_stop_words: bool = False) -> tuple["Words", sp.csr_array | None]:
        """Also returns the [texts, words] weights, if there are words. Only those that two texts share relate them."""
        stop_words = None if with_stop_words else "english"
        weights = _vectorizer(tokenizer=_tokens, min_df=2, max_features=_MAX_VOCABULARY, stop_words=stop_words)
        try:
            tfidf = sp.csr_array(weights.fit_transform(map(_readable, texts)))
        except ValueError:  # no word occurs twice
            return cls([], np.zeros(0, np.float32)), None
        return cls(weights.get_feature_names_out().tolist(), weights.idf_, has_signs=True), tfidf

    def weigh(self, texts: Iterable[str]) -> sp.csr_array:
        if not self.vocabulary:
            return sp.csr_array((sum(1 for _ in texts), 0), dtype=np.float32)
        return sp.csr_array(self._weights.transform(map(_readable, texts)))

    def content_words(self, tfidf: sp.csr_array) -> np.ndarray:
        """How many different ones each text has."""
        return (tfidf > 0) @ self.is_content.astype(np.float32)

    @cached_property
    def is_content(self) -> np.ndarray:
        return np.array([word not in english_stop_words() for word in self.vocabulary], bool)

    @cached_property
    def _weights(self) -> Any:
        weights = _vectorizer(tokenizer=_tokens if self.has_signs else _LETTERS.findall, vocabulary=self.vocabulary)
        weights.idf_ = self.idf
        return weights


@cache
def english_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS


def _vectorizer(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, token_pattern=None, **options)


def _tokens(text: str) -> list[str]:
    return (_LETTERS if text.isascii() else _LETTERS_AND_SIGNS).findall(text)


def _readable(text: str) -> str:
    """In a script without spaces, each two neighbouring characters stand for a word."""
    if (text := abridged(text, _MAX_CHARACTERS)).isascii():
        return text
    return UNSPACED.sub(lambda run: f" {' '.join(map(''.join, itertools.pairwise(run[0]))) or run[0]} ", text)
