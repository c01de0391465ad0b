"""Keep two runs out of one folder."""

from contextlib import ExitStack
from typing import Self

import filelock

from gclr.errors import GclrError
from gclr.run.bucket_lock import BucketLock
from gclr.settings.locations import BucketPath, Location

STATE = ".gclr"  # holds the manifest, the lock, work to resume from, and files on their way in


class FolderLock:
    """It is taken when it is first needed: before a large graph is read, and after a small one."""

    def __init__(self, folder: Location) -> None:
        self.folder, self.is_taken = folder, False
        self._held = ExitStack()
        self._in_bucket: BucketLock | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
        self.is_taken = False

    def take(self) -> None:
        if self.is_taken:
            return
        if self.folder.is_file():
            raise GclrError(f"{self.folder} is a file; --out takes a folder.")
        busy, file = GclrError(f"Another gclr run is writing to {self.folder}."), self.folder / STATE / "lock"
        if isinstance(file, BucketPath):
            self._in_bucket = BucketLock(file, busy)
            self._held.enter_context(self._in_bucket.held())
        else:
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                self._held.enter_context(filelock.FileLock(file).acquire(timeout=0))
            except filelock.Timeout:
                raise busy from None
            except OSError as error:
                raise GclrError(f"Cannot write to {self.folder}: {error.strerror}.") from error
        self.is_taken = True

    def check(self) -> None:
        """That it is still held."""
        if self._in_bucket:
            self._in_bucket.check()
