"""The shape of a learned description: a sentence by the model, then the class's typical terms, within a length cap."""

import re
import textwrap
from collections.abc import Sequence

from gclr.views.keywords import content_words, stems

_TERMS_MARK = "Typical terms: "
_STOPS = (".", "!", "?", "…", "。")
_CLAUSE_BREAK = re.compile(r"[,;.] |[，。]|(?<!,) (and|or|by|that|which|where|based|using|such|in|to|with)\b")
_LOOSE_END = re.compile(r"([,;:]|\s(and|or|of|the|a|an|to|by|in|with))+\.?$")
_REFUSAL = re.compile(
    r"\b(I['’]m|I am|I can(no|['’])t|I (do|will) not|I (don|won)['’]t|I apologi[sz]e|as an AI)\b", re.I
)


def compose(sentence: str, terms: Sequence[str], max_characters: int) -> str:
    """Terms that the sentence already has are left out, and so are those that do not fit."""
    sentence = whole_sentence(sentence, max_characters)
    unsaid = [term for term in terms if not stems(term) <= stems(sentence)]
    drafts = (f"{sentence} {_TERMS_MARK}{', '.join(unsaid[:count])}.".strip() for count in range(len(unsaid), 0, -1))
    return next((draft for draft in drafts if len(draft) <= max_characters), sentence)


def sentence_of(description: str) -> str:
    return description.partition(_TERMS_MARK)[0].strip()


def telling_words(description: str) -> list[str]:
    return content_words(description.replace(_TERMS_MARK, ""))


def whole_sentence(text: str, max_characters: int) -> str:
    """Within the limit, and closed with a full stop. One that is too long or broke off loses its unfinished part."""
    text = " ".join(text.split())
    if len(text) > max_characters or (len(text) == max_characters and not text.endswith(_STOPS)):
        text = textwrap.wrap(text, max_characters - 1)[0]
        breaks = [match.start() for match in _CLAUSE_BREAK.finditer(text) if match.start() > len(text) // 3]
        text = text[: breaks[-1]] if breaks else text
    text = _LOOSE_END.sub("", text)
    return text if not text or text.endswith(_STOPS) else f"{text}."


def flaw_in(sentence: str, evidence: str | None) -> str | None:
    """Why a sentence that fits its schema still cannot be a description, given what its writer was shown.

    There is no `evidence` to compare with if the sentence is to be in another language.
    """
    words = re.findall(r"\w+", sentence.lower())
    if _REFUSAL.search(sentence):
        return "the model refused"
    if 3 * len(set(words)) < len(words) or not words:
        return "the reply is nonsense"
    if evidence is None:
        return None
    # Across scripts no word need be shared.
    comparable = all(2 * sum(map(str.isascii, text)) > len(text) for text in (sentence, evidence))
    if comparable and not stems(sentence) & stems(evidence):
        return "the reply has nothing to do with the class"
    return None
