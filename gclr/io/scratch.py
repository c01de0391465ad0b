"""Folders on this machine that go with their process. Those of a killed one are removed by the next."""

import functools
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import filelock

_PREFIX = "gclr-scratch-"


class ScratchFolder:
    def __init__(self) -> None:
        self.path = _named(uuid.uuid4().hex)
        self.remove = weakref.finalize(self, _remove, self.path, _hold(self.path))

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


@dataclass(frozen=True)
class MachineFiles:
    """Files that the processes of one job share on each machine. Any of them can be made again."""

    job: str = field(default_factory=lambda: uuid.uuid4().hex)

    def made(self, name: str, write: Callable[[Path], object], replaces: str | None = None) -> Path:
        """The first process that asks writes the file. It first removes those that fit the pattern `replaces`."""
        file = _joined(self.job)[0] / name
        if not file.exists():
            with filelock.FileLock(file.with_name(f".making-{name}")):
                if not file.exists():
                    for former in file.parent.glob(replaces) if replaces else ():
                        former.unlink(missing_ok=True)
                    write(partial := file.with_name(f".partial-{name}"))
                    partial.replace(file)
        return file

    def remove(self) -> None:
        shutil.rmtree(_named(self.job), ignore_errors=True)
        _joined.cache_clear()


@functools.lru_cache(maxsize=8)
def _joined(job: str) -> tuple[Path, filelock.BaseFileLock]:
    return _named(job), _hold(_named(job))


def _named(name: str) -> Path:
    return Path(tempfile.gettempdir(), _PREFIX + name)


def _hold(folder: Path) -> filelock.BaseFileLock:
    """Each process that uses a folder keeps a lock in it. The system lets go of that, however the process ends."""
    folder.mkdir(mode=0o700, exist_ok=True)
    lock = filelock.FileLock(folder / f".held-{uuid.uuid4().hex}", thread_local=False)
    lock.acquire()
    Path(lock.lock_file + ".taken").touch()  # until now, a free lock was no sign of anything
    for other in folder.parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            if marks := list(other.glob(".held-*.taken")):
                for mark in marks:
                    with filelock.FileLock(mark.with_suffix(""), timeout=0):
                        pass
                shutil.rmtree(other)
    return lock


def _remove(folder: Path, lock: filelock.BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
