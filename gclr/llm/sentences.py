"""What a model wrote, without a sentence that was cut off."""

import re

_STOPS = ".!?。！？।"
_NEAR_THE_LIMIT = 30  # characters


def whole_sentences(text: str, limit: int) -> str:
    """`limit` is the length at which the model was stopped. It may return nothing."""
    text = " ".join(text.split())
    if text.rstrip("\"')”").endswith(tuple(_STOPS)) and len(text) <= limit:
        return text
    if len(text) < limit - _NEAR_THE_LIMIT:
        return f"{text.rstrip(',;: ')}." if text else ""
    ends = [found.end() for found in re.finditer(r"(?<!\b\w)[.!?](?= [A-Z])|[。！？।]", text)]
    return text[: ends[-1]] if ends else ""
