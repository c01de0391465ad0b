"""Keep two runs out of one folder in a bucket, which has no locks. A holder that died lets go by falling silent."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gclr.errors import GclrError
from gclr.io.storage import write_whole
from gclr.settings.locations import BucketPath

_BEAT_SECONDS = 2.0
_SILENT_SECONDS = 12.0


class BucketLock:
    """The file holds its holder's name, and a number that changes for as long as the holder lives."""

    def __init__(self, path: BucketPath, busy: GclrError) -> None:
        self._path, self._busy = path, busy
        self._name = uuid.uuid4().hex.encode()

    @contextmanager
    def held(self) -> Iterator[None]:
        found, deadline = self._read(), time.monotonic() + _SILENT_SECONDS
        while found and time.monotonic() < deadline:
            time.sleep(_BEAT_SECONDS / 2)
            if self._read() != found:
                raise self._busy
        self._beat()
        time.sleep(_BEAT_SECONDS / 4)  # of two that came at once, the later write wins
        self.check()
        released = threading.Event()
        heart = threading.Thread(target=self._beat_until, args=(released,), daemon=True)
        heart.start()
        try:
            yield
        finally:
            released.set()
            heart.join()
            with suppress(GclrError):
                self.check()
                self._path.unlink(missing_ok=True)

    def check(self) -> None:
        """A holder that was frozen for a while may have been taken for dead."""
        if not self._read().startswith(self._name):
            raise self._busy

    def _beat_until(self, released: threading.Event) -> None:
        while not released.wait(_BEAT_SECONDS):
            with suppress(GclrError):  # the run finds out at its next write
                self.check()
                self._beat()

    def _beat(self) -> None:
        write_whole(self._path, b"%b %d" % (self._name, time.time_ns()))

    def _read(self) -> bytes:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return b""
