"""How like each class's name and description a text is, by the encoder and by shared words."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gclr.codebook import Codebook, spoken
from gclr.settings.method import METHOD
from gclr.views.linalg import unit_rows
from gclr.views.words import Words


def class_texts(codebook: Codebook) -> list[str]:
    return [f"{spoken(each.name)}. {each.description}".removesuffix(". ") for each in codebook.classes]


@dataclass(frozen=True)
class Likeness:
    """[nodes, classes], in standard deviations. It is kept in factors, since that matrix may be large."""

    wording: "Wording"
    embedding: np.ndarray | None
    shared_words: sp.csr_array  # [nodes, the codebook's words]

    def of_rows(self, rows: np.ndarray | slice) -> "Likeness":
        return Likeness(self.wording, None if self.embedding is None else self.embedding[rows], self.shared_words[rows])

    def scores(self) -> np.ndarray:
        return sum(self.parts(), -self.wording.usual)

    def parts(self) -> list[np.ndarray]:
        parts = [self.shared_words @ self.wording.by_words]
        if self.embedding is not None and self.wording.by_encoder is not None:
            parts.append(self.embedding.astype(np.float32) @ self.wording.by_encoder)
        return parts


@dataclass(frozen=True)
class Wording:
    words: Words
    used_words: np.ndarray  # places in the vocabulary
    by_words: np.ndarray  # [used words, classes]
    by_encoder: np.ndarray | None  # [columns, classes]
    usual: np.ndarray  # [classes]: what is taken off

    @classmethod
    def fit(
        cls,
        tfidf: sp.csr_array,
        words: Words,
        classes: list[str],
        encoded: tuple[np.ndarray, np.ndarray, np.ndarray] | None,
    ) -> "Wording | None":
        """On a sample of nodes. `encoded` is their centred embeddings, their mean, and the classes' embeddings.

        Returns None if nothing likens any of these texts to any class.
        """
        weights = words.weigh(classes)
        used = np.intersect1d(weights.indices, np.flatnonzero(words.is_content))
        embedding, by_encoder, offsets = None, None, [np.zeros(len(classes))]
        if encoded is not None:
            embedding, mean, vectors = encoded
            # Centring shortened each embedding by about this much, before it was brought back to unit length.
            by_encoder = unit_rows(vectors).T * np.sqrt(max(1 - float(mean @ mean), 0), dtype=np.float32)
            offsets.append(unit_rows(vectors) @ mean)
        raw = cls(words, used, weights[:, used].toarray().T, by_encoder, offsets[0]).of(tfidf, embedding)
        parts = raw.parts()
        if not any(part.any() for part in parts):
            return None
        shares = (METHOD.shared_words_weight, 1.0)
        scales = np.array([share / spread(part) for share, part in zip(shares, parts, strict=False)], np.float32)
        scales /= spread(np.tensordot(scales, parts, 1))
        usual = sum(
            scale * (METHOD.usual_likeness_share * (part.mean(0) + offset) - offset)
            for scale, part, offset in zip(scales, parts, offsets, strict=True)
        )
        by_encoder = None if by_encoder is None else scales[1] * by_encoder
        return cls(words, used, scales[0] * raw.wording.by_words, by_encoder, np.asarray(usual, np.float32))

    def of(self, tfidf: sp.csr_array, embedding: np.ndarray | None) -> Likeness:
        return Likeness(self, embedding, tfidf[:, self.used_words])


def spread(scores: np.ndarray) -> float:
    """The typical standard deviation of a column."""
    return max(float(np.sqrt(np.var(scores, axis=0).mean())), 1e-3)
