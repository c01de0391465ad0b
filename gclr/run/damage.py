"""Tell a file of a run that a crash or a full disk cut short from one that somebody edited."""

import json
from pathlib import PurePath

_STARTS_AND_ENDS = {
    ".parquet": (b"PAR1", lambda content: len(content) > 4 and content.endswith(b"PAR1")),
    ".html": (b"<!doctype html>", lambda content: b"</html>" in content),
    ".jsonl": (b'{"model": ', lambda content: content.endswith(b"\n")),
    ".png": (b"\x89PNG", lambda content: b"IEND" in content),
    ".safetensors": (b"", lambda _content: False),  # nobody edits one
    ".arrow": (b"", lambda _content: False),
}


def is_cut_short(name: str, content: bytes) -> bool:
    """Of a file that is not as it was written: whether it begins as ours do, and lacks their end."""
    suffix = PurePath(name).suffix
    if not content.strip(b"\0"):
        return True
    if suffix == ".json" and content.startswith((b"{", b"[")):
        try:
            json.loads(content)
        except ValueError:
            return True
    start, is_whole = _STARTS_AND_ENDS.get(suffix, (b"", lambda _content: True))
    return start.startswith(content[: len(start)]) and not is_whole(content)
