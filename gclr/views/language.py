"""The languages of a graph's texts."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gclr.settings.method import METHOD

ENGLISH = "en"
_READ_CHARACTERS = 500
_SURE, _LIKELY = 0.999, 0.9
_MIXED_SHARE = 0.1


@dataclass(frozen=True)
class Languages:
    main: str | None  # that nine in ten could be in, English if possible; None if they are more mixed
    has_minority: bool = False

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Languages":
        chances = [_chances(text) for text in texts]
        possible = Counter(language for each in chances for language, chance in each.items() if chance >= 1 - _SURE)
        for language in (ENGLISH, *(language for language, _ in possible.most_common(1))):
            if (foreign := len(chances) - possible[language]) <= _MIXED_SHARE * len(chances):
                return cls(language, foreign >= max(2, METHOD.minority_share * len(chances)))
        return cls(None)


def are_foreign(texts: Iterable[str], main: str) -> np.ndarray:
    """A short text fits many languages, so another must stand out."""
    return np.array([each[main] < (1 - _LIKELY) * max(each.values()) for each in map(_chances, texts)], bool)


def _chances(text: str) -> dict[str, float]:
    return dict(_identifier().rank(text[:_READ_CHARACTERS]))


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
