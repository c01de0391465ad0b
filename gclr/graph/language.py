"""Whether a graph is in English, and words for the scripts that have no spaces."""

import itertools
import re
from collections.abc import Iterable

UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")  # Thai to Chinese
_READ_CHARACTERS = 500
_SURE = 0.999
_FOREIGN_SHARE = 0.1  # short English titles are mistaken less often than that


def with_spaces(text: str) -> str:
    """Each two neighbouring characters of such a script stand for a word."""
    if text.isascii():
        return text
    return UNSPACED.sub(lambda run: f" {' '.join(map(''.join, itertools.pairwise(run[0]))) or run[0]} ", text)


def is_english(texts: Iterable[str]) -> bool:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    chances = [dict(identifier.rank(text[:_READ_CHARACTERS]))["en"] for text in texts]
    return sum(chance < 1 - _SURE for chance in chances) <= _FOREIGN_SHARE * len(chances)
