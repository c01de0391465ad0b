"""The exceptions and warnings that users are meant to read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class GclrError(Exception):
    """A problem with a cause that the user can fix. The command line prints it as one line, with no traceback."""


class AnswersNeeded(GclrError):
    """The run waits for the results of batch files. `file` is the first of them."""

    def __init__(self, message: str, files: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.files = list(files)

    @property
    def file(self) -> Any:
        return self.files[0]


class EngineFailed(GclrError):
    """With the end of what the engine printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class DamagedFile(GclrError):
    """A file that gclr wrote is missing or cut short."""


class GclrWarning(UserWarning):
    """Something was passed over or assumed, and the caller may have meant otherwise."""


@contextmanager
def naming_system_errors() -> Iterator[None]:
    """A disk may fill up under any write, ours or a library's."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        place = f" ({error.filename})" if error.filename else ""
        raise GclrError(f"{error.strerror or first_line(error)}{place}. What was finished is kept.") from error


def first_line(error: BaseException) -> str:
    """The gist of a library's error, to quote inside one of ours."""
    if isinstance(cause := getattr(error, "cause", None), BaseException):  # Ray wraps a worker's error
        error = cause
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
