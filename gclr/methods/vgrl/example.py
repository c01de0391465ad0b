"""The user's worked example, for one-shot reasoning."""

import io

from gclr.errors import GclrError, first_line
from gclr.settings.locations import locate

_MAX_CHARACTERS = 20_000


def read_example(path: str | None) -> str | None:
    if path is None:
        return None
    try:
        text = io.TextIOWrapper(io.BytesIO(locate(path).read_bytes()), "utf-8-sig").read().replace("\0", " ").strip()
    except (OSError, UnicodeError) as error:
        raise GclrError(f"Cannot read the example {path} as UTF-8 text: {first_line(error)}") from error
    if not 0 < len(text) <= _MAX_CHARACTERS:
        raise GclrError(f"The example {path} must have from 1 to {_MAX_CHARACTERS:,} characters.")
    return text
