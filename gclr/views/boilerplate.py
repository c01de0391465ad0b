"""Signatures, banners, templates and footers: passages that recur, and tell nothing of the rest of their documents.

A *passage* is a short line or sentence, or any eight words in a row of a longer one.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy.sparse as sp

from gclr.settings.method import METHOD

MARK_COLUMNS = 32
_WORDS = 8
_BREAK = re.compile(r"(\n\s*|(?<=[.!?:])\s+|(?<=[。！？]))")
_DIGITS = re.compile(r"\b\d+\b")
_EDGE_CHARACTERS, _SAMPLE_CHARACTERS, _LONGEST = 1000, 2_000_000, 200_000
_FEWEST_DOCUMENTS = 5
_SUBSTANCE = 3  # words of its own, without which a document is its passages
_FOOTER_WORDS = 4  # fewer may be a column of categories
_NEARLY_ALL = 0.8
_NOISE_LIFT = 1.25
_PASSES = 4


@dataclass(frozen=True)
class Boilerplate:
    passages: list[str]  # in lower case, with 0 for any number; the commonest first

    @classmethod
    def fit(cls, texts: Iterable[str]) -> "Boilerplate":
        """`texts` are in random order, and only the first are read."""
        documents = [list(_segments(text)) for text in _sample(texts)]
        counts = Counter(passage for segments in documents for passage in {p for s in segments for p in _passages(s)})
        recurring = [passage for passage, count in counts.items() if count >= _FEWEST_DOCUMENTS and passage.strip("0 ")]
        if not recurring:
            return cls([])
        is_boilerplate = _Sample.of(documents, recurring := sorted(recurring)).boilerplate()
        return cls(sorted((recurring[at] for at in np.flatnonzero(is_boilerplate)), key=lambda each: -counts[each]))

    def strip(self, text: str) -> tuple[str, np.ndarray]:
        """The rest of a text, unless there is none; and a vector by which texts with the same passages are alike."""
        pieces, found = _BREAK.split(text[:_LONGEST]), set[str]()
        for at in range(0, len(pieces), 2):
            passages = _passages(_normal(pieces[at]))
            if hits := self._known.intersection(passages):
                starts = [start for start, passage in enumerate(passages) if passage in hits]
                covered = {place for start in starts for place in range(start, start + _WORDS)}
                pieces[at] = " ".join(word for place, word in enumerate(pieces[at].split()) if place not in covered)
                found |= hits
        rest = ("".join(pieces) + text[_LONGEST:]).strip() if found else text
        mark = np.sum([_direction(passage) for passage in sorted(found) or [""]], 0)
        return rest if any(map(str.isalpha, rest)) else text, mark / np.linalg.norm(mark)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.passages)


@dataclass(frozen=True)
class _Sample:
    """Its tokens, document after document, and where the recurring passages stand among them."""

    words: np.ndarray  # [tokens]: a number for each; -1 for a number or a code
    documents: np.ndarray  # [tokens]
    is_end: np.ndarray  # [tokens]: the first or the last of a line or sentence
    passages: np.ndarray  # [occurrences]
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, documents: list[list[list[str]]], recurring: list[str]) -> "_Sample":
        numbers, vocabulary = {passage: at for at, passage in enumerate(recurring)}, dict[str, int]()
        words, owners, occurrences, ends = list[int](), list[int](), [], []
        for document, segments in enumerate(documents):
            for segment in segments:
                found = ((numbers.get(passage), at) for at, passage in enumerate(_passages(segment), len(words)))
                occurrences += [(each, at, min(len(segment), _WORDS)) for each, at in found if each is not None]
                ends += [len(words), len(words) + len(segment) - 1]
                for word in (token.strip(".,;:!?()\"'") for token in segment):
                    words.append(vocabulary.setdefault(word, len(vocabulary)) if _is_word(word) else -1)
            owners += [document] * (len(words) - len(owners))
        return cls(np.array(words), np.array(owners), np.bincount(ends) > 0, *np.array(occurrences).T)

    def boilerplate(self) -> np.ndarray:
        """Of each passage. One signature's lines tell of one another, so the plainest are taken away first."""
        is_own = ~self._covered(np.full(self.passages.max() + 1, True))
        has_substance = self._has_substance(is_own)
        is_possible = self._share(self._is_subject(has_substance)) < 0.5
        is_possible &= self._share(self._is_detached(is_own)) >= _NEARLY_ALL
        footer_words = self._footer_words(is_own) * has_substance[self.documents[self.starts]]
        # People do happen to write the same sentence now and then, but hardly a long last one.
        is_common = self._members.sum(1) >= METHOD.boilerplate_share * self._members.shape[1]
        fewest = np.where(is_common, _FOOTER_WORDS, _WORDS)[self.passages]
        found, is_possible = is_possible & (self._share(footer_words >= fewest) >= _NEARLY_ALL), is_possible & is_common
        for _ in range(_PASSES):
            if not len(waiting := np.flatnonzero(is_possible & ~found)):
                break
            is_idle = _lift(self._members[waiting], self._used(~self._covered(found))) < METHOD.telling_lift
            found[waiting[is_idle]] = True
            if not is_idle.any():
                break
        return found

    @cached_property
    def _members(self) -> sp.csr_array:
        """[passages, documents]"""
        return _binary(self.passages, self.documents[self.starts], self.passages.max() + 1, self.documents[-1] + 1)

    def _used(self, tokens: np.ndarray) -> sp.csr_array:
        """[documents, words]"""
        tokens = tokens & (self.words >= 0)
        return _binary(self.documents[tokens], self.words[tokens], self.documents[-1] + 1, self.words.max() + 1)

    def _share(self, of_occurrences: np.ndarray) -> np.ndarray:
        return np.bincount(self.passages, of_occurrences) / np.bincount(self.passages)

    def _covered(self, passages: np.ndarray) -> np.ndarray:
        starts, lengths = (each[passages[self.passages]] for each in (self.starts, self.lengths))
        opened, closed = (np.bincount(each, minlength=len(self.words) + 1) for each in (starts, starts + lengths))
        return (opened - closed).cumsum()[:-1] > 0

    def _has_substance(self, is_own: np.ndarray) -> np.ndarray:
        used = self._used(is_own)
        used = used[:, used.sum(0) < _NEARLY_ALL * used.shape[0]]
        return (used.sum(1) >= _SUBSTANCE) & (not _is_noise(used))

    def _is_subject(self, has_substance: np.ndarray) -> np.ndarray:
        """Of a repost or an alert, which has next to no words of its own, it is the rarest passage."""
        owners, counts = self.documents[self.starts], self._members.sum(1)[self.passages]
        rarest = np.full(len(has_substance), np.inf)
        np.minimum.at(rarest, owners, np.where(self.lengths >= _SUBSTANCE, counts, np.inf))
        return ~has_substance[owners] & (counts <= 1.5 * rarest[owners])

    def _is_detached(self, is_own: np.ndarray) -> np.ndarray:
        """In the middle of a sentence it is a turn of phrase."""
        runs = is_own.cumsum()
        return np.bincount(runs, self.is_end & ~is_own)[runs[self.starts]] > 0

    def _footer_words(self, is_own: np.ndarray) -> np.ndarray:
        """Of the footer that each occurrence is in. That goes even if it tells of the rest, as a signature may."""
        last_own, owners = np.full(self._members.shape[1], -1), self.documents[self.starts]
        np.maximum.at(last_own, self.documents[is_own], np.flatnonzero(is_own))
        is_after = np.arange(len(is_own)) > last_own[self.documents]
        return is_after[self.starts] * np.bincount(self.documents, is_after & (self.words >= 0))[owners]


def _is_noise(used: sp.csr_array) -> bool:
    """Whether the documents' own words, such as names, tell nothing of one another. They are then no subject."""
    by_word = sp.csr_array(used.T)
    tested = np.flatnonzero(by_word.sum(1) >= _FEWEST_DOCUMENTS)
    is_closed = 2 * len(tested) > np.count_nonzero(by_word.sum(1))  # any prose has mostly rare words
    return bool(is_closed and _lift(by_word[tested], used).clip(max=10).mean() < _NOISE_LIFT)


def _lift(members: sp.csr_array, used: sp.csr_array) -> np.ndarray:
    """For each set of documents: how many times more often than by chance two that share a word are both in it.

    Words that nearly all of the set have are the passage itself, and do not count.
    """
    sizes, frequency, total = members.sum(1), used.sum(0), members.shape[1]
    inside = sp.coo_array(members @ used)
    others, is_shared = (frequency - 1).clip(1)[inside.col], frequency[inside.col] > 1
    counts = is_shared & (inside.data < _NEARLY_ALL * sizes[inside.row])
    together, met = (
        np.bincount(inside.row, each * counts / frequency[inside.col], len(sizes))
        for each in (inside.data * (inside.data - 1) / others, inside.data)
    )
    rate, by_chance = together / met.clip(1e-9), (sizes - 1) / total
    odds = rate * (1 - by_chance) / ((1 - rate) * by_chance).clip(1e-9)  # since a set may be half of all
    return np.where(by_chance < 0.9, odds, 1)


def _is_word(token: str) -> bool:
    return token.isalpha() or 2 * sum(map(str.isalpha, token)) > len(token)


def _binary(rows: np.ndarray, columns: np.ndarray, *shape: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape).sign()


def _sample(texts: Iterable[str]) -> list[str]:
    """The two ends of each, and copies once."""
    found, size = dict[str, None](), 0
    for text in texts:
        ends = text if len(text) <= 2 * _EDGE_CHARACTERS else f"{text[:_EDGE_CHARACTERS]}\n{text[-_EDGE_CHARACTERS:]}"
        found[_DIGITS.sub("0", ends.lower())] = None
        if (size := size + len(ends) + 100) >= _SAMPLE_CHARACTERS:
            break
    return [text for text in found if text.strip()]


def _segments(text: str) -> Iterator[list[str]]:
    return filter(None, map(str.split, _BREAK.split(text)[::2]))


def _normal(segment: str) -> list[str]:
    return _DIGITS.sub("0", segment.lower()).split()


def _passages(words: list[str]) -> list[str]:
    return [" ".join(words[at : at + _WORDS]) for at in range(max(len(words) - _WORDS, 0) + 1)]


@lru_cache(maxsize=2**14)
def _direction(passage: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(passage.encode())).normal(size=MARK_COLUMNS)
