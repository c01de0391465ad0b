"""The one exception that users are meant to read."""


class GclrError(Exception):
    """A problem with a cause that the user can fix. The command line prints it as one line, with no traceback."""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, to quote inside one of ours."""
    if isinstance(cause := getattr(error, "cause", None), BaseException):  # Ray wraps a worker's error
        error = cause
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
