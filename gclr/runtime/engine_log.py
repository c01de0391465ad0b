"""vLLM fails in a child process, and says only "see above". The cause is in what the replica's process has printed."""

import base64
import re
from contextlib import suppress

from gclr.errors import EngineFailed, first_line

_KEPT_BYTES = 2**16  # of each stream
_EXCEPTION = re.compile(r"(?:^|\] |\) )([\w.]*(?:Error|Exception)(?:: .+)?)$", re.MULTILINE)
_POINTS_ELSEWHERE = re.compile("root cause")
_PACKED = re.compile(r"«engine failure: ([\w=-]*) ([\w=-]*)»")
_EXIT = re.compile(r"Worker exit detail: (.{1,300})")


def packed_failure(error: BaseException, trace: str) -> RuntimeError:
    """In the replica. Serve passes on only the text of an error, inside a traceback of its own."""
    log, cause = _printed(), first_line(error)
    if _POINTS_ELSEWHERE.search(cause):
        cause = root_cause(log) or cause
    parts = (base64.urlsafe_b64encode(each.encode()).decode() for each in (cause, f"{log}\n{trace}"))
    return RuntimeError(f"«engine failure: {' '.join(parts)}»")


def is_packed(text: str) -> bool:
    return bool(_PACKED.search(text))


def unpacked_failure(lead: str, text: str) -> EngineFailed:
    """In the driver. A replica that was killed packed nothing, but Ray may know how it ended."""
    if found := _PACKED.search(text):
        cause, log = (base64.urlsafe_b64decode(each).decode() for each in found.groups())
        return EngineFailed(f"{lead}: {cause}", log)
    ending = _EXIT.search(text)
    return EngineFailed(f"{lead}: {ending[1] if ending else text.strip().partition(chr(10))[0]}", text)


def root_cause(log: str) -> str | None:
    """The first exception that was logged as an error: warnings quote harmless ones, and later ones follow from it."""
    errors = "\n".join(line for line in log.splitlines() if " ERROR " in f" {line}")
    causes = (each for text in (errors, log) for each in _EXCEPTION.findall(text))
    return next((each for each in causes if not _POINTS_ELSEWHERE.search(each)), None)


def _printed() -> str:
    from gclr.runtime.private import log_files

    tails = []
    for path in log_files():
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(file.seek(0, 2) - _KEPT_BYTES, 0))
            tails.append(file.read().decode(errors="replace"))
    return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(tails))
