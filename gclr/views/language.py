"""The language of a graph, and words for the scripts that have no spaces."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable

ENGLISH = "en"
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")  # Thai to Chinese
_READ_CHARACTERS = 500
_SURE = 0.999
_FOREIGN_SHARE = 0.1  # short English titles are mistaken less often than that


def with_spaces(text: str) -> str:
    """Each two neighbouring characters of such a script stand for a word."""
    if text.isascii():
        return text
    return UNSPACED.sub(lambda run: f" {' '.join(map(''.join, itertools.pairwise(run[0]))) or run[0]} ", text)


def common_language(texts: Iterable[str]) -> str | None:
    """The code of a language that nearly all the texts could be in, English if possible; None if they are mixed."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    rankings = [identifier.rank(text[:_READ_CHARACTERS]) for text in texts]
    possible = Counter(language for ranking in rankings for language, chance in ranking if chance >= 1 - _SURE)
    languages = (ENGLISH, *(language for language, _ in possible.most_common(1)))
    return next((each for each in languages if len(rankings) - possible[each] <= _FOREIGN_SHARE * len(rankings)), None)
