"""What a node's own text says: its embedding, its word topics, and both joined. Fitted once, applied row by row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from gclr.io.shards import node_blocks
from gclr.settings.method import METHOD
from gclr.views.linalg import principal_axes, unit_rows
from gclr.views.words import Words

FEATURE_COLUMNS = 160
_TOPICS = 128


@dataclass(frozen=True)
class Features:
    """Each matrix is [nodes, columns], centred, with rows of unit length, or zero where a text says nothing."""

    joined: np.ndarray  # principal components, strongest first
    kinds: dict[str, np.ndarray]  # `embedding`, `topics` and `boilerplate`, as far as there are any; half precision
    text_hashes: np.ndarray

    def of_rows(self, rows: np.ndarray | slice) -> "Features":
        return Features(
            self.joined[rows], {name: kind[rows] for name, kind in self.kinds.items()}, self.text_hashes[rows]
        )


@dataclass(frozen=True)
class Featuriser:
    words: Words | None
    topics: np.ndarray  # [words, topics]: the strongest singular directions of TF-IDF
    means: np.ndarray  # of the embeddings and then of the topics, at unit length
    centre: np.ndarray
    axes: np.ndarray
    topic_half_weight_words: float = METHOD.topic_half_weight_words

    @classmethod
    def fit(cls, texts: Iterable[str] | None, vectors: np.ndarray | None, counted: np.ndarray) -> "Featuriser":
        """On a sample: its texts, if words are to count, and its embeddings, if there are any.

        All of it makes the vocabulary, but only the `counted` rows make the directions.
        """
        from sklearn.utils.extmath import randomized_svd

        words, tfidf, topics = None, None, np.zeros((0, 1), np.float32)
        if texts is not None:
            # Beside an embedding, which knows the subject, the small words add the kind of text.
            words, tfidf = Words.fit(texts, with_stop_words=vectors is not None)
            if tfidf is None:
                tfidf = sp.csr_array((len(counted), 0), dtype=np.float32)
            else:
                tfidf = tfidf[counted]
                topics = randomized_svd(tfidf, min(_TOPICS, *tfidf.shape), n_iter=5, random_state=0)[2].T
        fitted = cls(words, topics.astype(np.float16), np.zeros(0), np.zeros(0), np.zeros(0))
        kinds, lengths = fitted._kinds(tfidf, None if vectors is None else vectors[counted])
        means = [kind.sum(0, dtype=np.float64) / max(kind.any(1).sum(), 1) for kind in kinds.values()]
        fitted = replace(fitted, means=np.hstack(means).astype(np.float32))
        centre, axes = principal_axes(joined := fitted._side_by_side(fitted._centred(kinds), lengths), FEATURE_COLUMNS)
        if not joined.any():  # the columns are kept for the links to fill
            axes = np.zeros((len(centre), FEATURE_COLUMNS), np.float32)
        return replace(fitted, centre=centre, axes=axes)

    @property
    def embedding_width(self) -> int:
        return len(self.means) - (0 if self.words is None else self.topics.shape[1])

    @property
    def mean_embedding(self) -> np.ndarray:
        return self.means[: self.embedding_width]

    def features(self, tfidf: sp.csr_array | None, vectors: np.ndarray | None, text_hashes: np.ndarray) -> Features:
        """`tfidf` is by `words`. A text without an embedding has zeros among the `vectors`."""
        features = Features(np.empty((count := len(text_hashes), self.axes.shape[1]), np.float32), {}, text_hashes)
        for rows in node_blocks(count):
            kinds, lengths = self._kinds(*(None if each is None else each[rows] for each in (tfidf, vectors)))
            joined = self._side_by_side(kinds := self._centred(kinds), lengths)
            features.joined[rows] = unit_rows((joined - self.centre) @ self.axes) * joined.any(1, keepdims=True)
            for name, kind in kinds.items():
                features.kinds.setdefault(name, np.empty((count, kind.shape[1]), np.float16))[rows] = kind
        return features

    @cached_property
    def _single_topics(self) -> np.ndarray:
        return self.topics.astype(np.float32, order="C")

    def _kinds(
        self, tfidf: sp.csr_array | None, vectors: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """At unit length; and the number of known words, stop words aside, in each text."""
        kinds = {} if vectors is None else {"embedding": unit_rows(vectors)}
        if self.words is None or tfidf is None:
            return kinds, np.zeros(0)
        return kinds | {"topics": unit_rows(tfidf @ self._single_topics)}, self.words.content_words(tfidf)

    def _centred(self, kinds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        means = np.split(self.means, np.cumsum([kind.shape[1] for kind in kinds.values()])[:-1])
        return {name: _standardise(kind, mean) for (name, kind), mean in zip(kinds.items(), means, strict=True)}

    def _side_by_side(self, kinds: dict[str, np.ndarray], lengths: np.ndarray) -> np.ndarray:
        """A few words make noisy topics, so these weigh less the shorter a text is."""
        if len(kinds) == 1:
            return next(iter(kinds.values()))
        weight = np.sqrt(lengths / np.maximum(lengths + self.topic_half_weight_words, 1), dtype=np.float32)
        return np.hstack([kinds["embedding"], weight[:, None] * kinds["topics"]])


def uncentred(embeddings: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """As they were, at unit length, before `mean` was taken off."""
    along = (directions := embeddings.astype(np.float32)) @ mean
    return mean + directions * (np.sqrt((along**2 + 1 - mean @ mean).clip(0)) - along)[:, None]


def _standardise(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    centred = rows - mean
    says_something = rows.any(1, keepdims=True) & (np.linalg.norm(centred, axis=1, keepdims=True) > 1e-4)
    return unit_rows(np.where(says_something, centred, 0))
