"""Ends an embedded Ray once its driver is gone, however that ended. A script, which imports nothing of gclr."""

import os
import select
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "GCLR_EMBEDDED_RAY"
_LOOK_EVERY_SECONDS = 2


def processes_of(scratch: str) -> set[psutil.Process]:
    """This Ray's processes and no others: those that inherited its mark, and their descendants."""
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process not in found and process.pid != os.getpid() and process.environ().get(MARK) == scratch:
                found |= {process, *process.children(recursive=True)}
    return found


def end(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=2)


def main(scratch: str) -> None:
    """The driver holds the other end of standard input. An orphan no longer shows whose it was, so they are noted."""
    known: set[psutil.Process] = set()
    while not select.select([sys.stdin], [], [], _LOOK_EVERY_SECONDS)[0]:
        known = {each for each in known if each.is_running()} | processes_of(scratch)
    for _ in range(2):  # one may have been starting another
        end(known | processes_of(scratch))
    shutil.rmtree(Path(scratch).resolve(), ignore_errors=True)
    Path(scratch).unlink(missing_ok=True)


if __name__ == "__main__":
    main(sys.argv[1])
