"""A node's features: its embedding and its word topics side by side. What is fitted is kept, for new documents."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from gclr.graph.linalg import principal_axes, project, row_blocks, row_sample, unit_rows
from gclr.graph.texts import Texts
from gclr.graph.words import Words

FEATURE_COLUMNS = 160
_TOPICS = 128
_FITTED_TEXTS = 50_000
_TEXTS_PER_BLOCK = 10_000


@dataclass(frozen=True)
class Featuriser:
    words: Words | None
    topics: np.ndarray  # [words, topics]: the strongest singular directions of TF-IDF
    means: np.ndarray  # of the embeddings and then of the topics, at unit length
    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, texts: Texts | None, vectors: np.ndarray | None) -> tuple["Featuriser", np.ndarray]:
        """Also returns the nodes' features, which are all zero if nothing tells the nodes apart."""
        words, topics = None, np.zeros((0, 1), np.float32)
        if texts is not None:
            words, tfidf = Words.fit(texts.of(row_sample(len(texts), _FITTED_TEXTS)))
            if words:
                topics = randomized_svd(tfidf, min(_TOPICS, *tfidf.shape), n_iter=5, random_state=0)[2].T
        fitted = cls(words, topics, *[np.zeros(0)] * 3)
        kinds = fitted._kinds(texts, vectors)
        sums = [
            sum(unit_rows(kind[rows]).sum(0, dtype=np.float64) for rows in row_blocks(*kind.shape)) for kind in kinds
        ]
        fitted = replace(fitted, means=np.hstack(sums) / len(kinds[0]))
        joined = fitted._joined(kinds)
        centre, axes = principal_axes(joined, FEATURE_COLUMNS)
        return replace(fitted, centre=centre, axes=axes), project(joined, centre, axes)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> "Featuriser":
        words = Words(json.loads(tensors["words"].tobytes()), tensors["idf"]) if "words" in tensors else None
        return cls(words, tensors["topics"].astype(np.float32), tensors["means"], tensors["centre"], tensors["axes"])

    def tensors(self) -> dict[str, np.ndarray]:
        tensors = {
            "topics": self.topics.astype(np.float16),
            "means": self.means,
            "centre": self.centre,
            "axes": self.axes,
        }
        if self.words is not None:
            tensors |= {
                "words": np.frombuffer(json.dumps(self.words.vocabulary).encode(), np.uint8),
                "idf": self.words.idf,
            }
        return tensors

    @property
    def embedding_width(self) -> int:
        return len(self.means) - (0 if self.words is None else self.topics.shape[1])

    def features(self, texts: Texts, vectors: np.ndarray | None) -> np.ndarray:
        return project(self._joined(self._kinds(texts, vectors)), self.centre, self.axes)

    def _kinds(self, texts: Texts | None, vectors: np.ndarray | None) -> list[np.ndarray]:
        kinds = [] if vectors is None else [vectors]
        if self.words is None or texts is None:
            return kinds
        topics, unread = np.zeros((len(texts), self.topics.shape[1]), np.float32), iter(texts)
        for first in range(0, len(texts) if self.words else 0, _TEXTS_PER_BLOCK):
            block = itertools.islice(unread, _TEXTS_PER_BLOCK)
            topics[first : first + _TEXTS_PER_BLOCK] = self.words.weigh(block) @ self.topics
        return [*kinds, topics]

    def _joined(self, kinds: list[np.ndarray]) -> np.ndarray:
        """Each kind centred and at unit length, so that they weigh the same."""
        joined = np.empty((len(kinds[0]), len(self.means)), np.float32)
        means = np.split(self.means, np.cumsum([kind.shape[1] for kind in kinds[:-1]], dtype=int))
        for rows in row_blocks(*joined.shape):
            joined[rows] = np.hstack([_standardise(kind[rows], mean) for kind, mean in zip(kinds, means, strict=True)])
        return joined


def _standardise(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    centred = unit_rows(rows) - mean
    return unit_rows(np.where(np.linalg.norm(centred, axis=1, keepdims=True) > 1e-4, centred, 0))
