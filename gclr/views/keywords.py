"""The words and two-word phrases that set each group of texts apart."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import regex
from icu4py.breakers import WordBreaker

from gclr.views.excerpts import abridged
from gclr.views.words import UNSPACED, english_stop_words

_CANDIDATES = 200
KEYWORD_CHARACTERS = 1000
_PHRASE_BONUS = 1.5  # a phrase is rarer than its words, and says more
_SAME_DOCUMENTS = 0.7
_FEWEST_TO_SHARE = 8
_LETTERS, _HIRAGANA = regex.compile(r"[\p{L}\p{M}\u200c\u200d]+"), re.compile("[\u3040-\u309f]+")
_NOUNS = {"amount", "bill", "call", "fire", "interest", "mill", "name", "system", "top"}  # that scikit-learn drops
_FILLERS = {"use", "used", "uses", "using", "given", "does", "did", "don", "didn", "doesn", "isn"}


def distinctive_keywords(texts_by_cluster: Sequence[Sequence[str]], count: int = 8) -> list[tuple[str, ...]]:
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    counter = CountVectorizer(analyzer=_terms, binary=True, dtype=np.float32)
    try:
        used = counter.fit_transform(keyword_source(text) for texts in texts_by_cluster for text in texts)
    except ValueError:  # no words at all
        return [() for _ in texts_by_cluster]
    terms = counter.get_feature_names_out()
    bonus = np.array([_PHRASE_BONUS if " " in term else 1.0 for term in terms])
    bonus[np.char.str_len(terms.astype(str)) == 1] = 0  # one character is only half of a compound
    weights = normalize(used)  # a word of a short text says more about it
    total = np.asarray(weights.sum(0)).ravel()
    keywords, first = [], 0
    for texts in texts_by_cluster:
        rows = slice(first, first := first + len(texts))
        own = np.asarray(weights[rows].sum(0)).ravel()
        inside, outside = own / max(len(texts), 1), (total - own + 0.1) / (len(weights.indptr) - len(texts))
        score = bonus * inside * np.log(inside / outside + 1e-9)  # the term's part of the KL divergence
        if len(texts) >= _FEWEST_TO_SHARE:  # a word of one stray text says nothing of the others
            score[np.asarray(used[rows].sum(0)).ravel() < 2] = 0
        ranked = [term for term in np.argsort(-score, kind="stable")[:_CANDIDATES] if score[term] > 0]
        keywords.append(_varied(terms[ranked].tolist(), used[rows][:, ranked].toarray().T > 0, count))
    return keywords


def keyword_source(text: str, characters: int = KEYWORD_CHARACTERS) -> str:
    return abridged(text, characters)[:characters]


def content_words(text: str) -> list[str]:
    """The words that carry meaning, in lower case, each once."""
    return list(dict.fromkeys(term for term in _terms(text) if " " not in term and len(term) > 1))


def stems(text: str) -> set[str]:
    words = (token for token in _tokens(text.casefold().replace("_", " ")) if token[0].isalnum())
    return {word.removesuffix("s")[:6] for word in words if not _is_stop_word(word)}


def _terms(text: str) -> Iterator[str]:
    """Words that carry meaning, and pairs of them that stand side by side."""
    for meaningful, run in itertools.groupby(_tokens(text.lower()), _carries_meaning):
        if meaningful:
            words = list(run)
            yield from words
            yield from (f"{a} {b}" for a, b in itertools.pairwise(words))


def _tokens(text: str) -> list[str]:
    """Words and punctuation. ICU finds the words of scripts that have no spaces by its dictionaries."""
    if text.isascii():
        return re.findall(r"\w+|[^\w\s-]", text)
    return [token for token in WordBreaker(re.sub("['’]", "|", text), "und") if token.strip() not in ("", "-")]


def _carries_meaning(token: str) -> bool:
    if token.isascii():
        return len(token) > 2 and token.isalpha() and token not in _FILLERS and not _is_stop_word(token)
    if UNSPACED.match(token):  # a short run of hiragana is a particle or an ending
        return bool(_LETTERS.fullmatch(token)) and not (len(token) < 4 and _HIRAGANA.fullmatch(token))
    return len(token.encode()) > 4 and bool(_LETTERS.fullmatch(token))


def _is_stop_word(word: str) -> bool:
    return word in english_stop_words() and word not in _NOUNS


def _varied(terms: list[str], documents: np.ndarray, count: int) -> tuple[str, ...]:
    """Skip terms that add no word, or that come with an earlier one every time, as those of boilerplate do."""
    chosen: list[int] = []
    covered: set[str] = set()
    for index, term in enumerate(terms):
        words = {word.removesuffix("s") for word in term.split()}
        shared = (documents[chosen] & documents[index]).sum(1)
        overlap = shared / (documents[chosen] | documents[index]).sum(1)
        if not words <= covered and not ((overlap > _SAME_DOCUMENTS) & (shared > 2)).any():
            chosen.append(index)
            covered |= words
        if len(chosen) == count:
            break
    return tuple(_as_written(terms[index]) for index in chosen)


def _as_written(term: str) -> str:
    return term.replace(" ", "") if all(map(UNSPACED.fullmatch, term.split())) else term
