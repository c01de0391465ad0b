"""The command line: parse and print."""

import atexit
import gc
import signal
import sys
from pathlib import Path

import typer

from gclr.cli import finished, running
from gclr.errors import AnswersNeeded, GclrError
from gclr.report import terminal

_WAITING = 75  # EX_TEMPFAIL: try again later
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Turn a graph of linked documents into named, explained groups on a budget of LLM calls.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(running.app)
app.add_typer(finished.app)


def main() -> None:
    # Imports make objects that live to the end. Searching them for garbage would take a seventh of a small run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every terminal can show every name
    sys.path.append(str(Path.cwd()))  # for --method package.module:Class
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        status = app(sys.argv[1:] or ["--help"], standalone_mode=False)
    except AnswersNeeded as waiting:
        terminal.say(str(waiting))
        status = _WAITING
    except (GclrError, OSError, typer.TyperException) as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        sys.exit(f"error: {terminal.printable(' '.join(message.split()))}")
    except typer.Abort:
        status = 130
    sys.exit(status)
