"""Parts from all over a long text, at a bounded cost."""

_LONG_CHARACTERS = 2000  # the opening of a shorter text says the most
_PART_CHARACTERS = 400
_GAP = " … "


def parts_of(text: str, count: int, characters: int) -> list[str]:
    """The opening of each of `count` equal stretches. They start and end between words, where those are near."""
    ends = [_between_words(text, len(text) * at // count) for at in range(1, count)]
    starts = zip([0, *ends], [*ends, len(text)], strict=True)
    return [text[start : min(end, _between_words(text, start + characters))].strip() for start, end in starts]


def abridged(text: str, characters: int) -> str:
    """A long text in that many characters, of which its opening gets up to half. Any other is returned whole."""
    if len(text) <= max(_LONG_CHARACTERS, characters):
        return text
    count = max(3, characters // _PART_CHARACTERS)
    each = max(characters // (count + 1) - len(_GAP), 1)
    opening = text[: _between_words(text, 2 * each)]
    return _GAP.join([opening, *parts_of(text[len(opening) :], count, each)[1:]])


def _between_words(text: str, place: int) -> int:
    space = text.rfind(" ", max(place - 20, 0), place + 1)
    return space if space > 0 and place < len(text) else place
