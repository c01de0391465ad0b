"""A persistent map from content hashes to bytes, shared by the feature and answer caches."""

import hashlib
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from gclr.errors import GclrError
from gclr.io.part_store import PartStore
from gclr.settings.locations import Location

_KEYS_PER_QUERY = 500


def content_key(*parts: Any) -> str:
    """A dataclass counts as the dict of its fields."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=vars).encode()).hexdigest()


class Cache(Protocol):
    def get(self, keys: Iterable[str]) -> dict[str, bytes]: ...

    def put(self, entries: Mapping[str, bytes]) -> None: ...


def open_store(folder: Location, name: str) -> Cache:
    """Any process of this machine can use the store, once it is sent there; in a bucket, any of any machine."""
    return Store(folder / f"{name}.sqlite") if isinstance(folder, Path) else PartStore(folder / name)


class Store:
    """One SQLite file. Each `put` is a transaction, so a killed run keeps what it had finished."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        remaining = iter(keys)
        if not self._path.exists():
            return found
        with self._open() as database:
            while chunk := list(itertools.islice(remaining, _KEYS_PER_QUERY)):
                slots = ",".join("?" * len(chunk))
                found.update(database.execute(f"SELECT key, value FROM entries WHERE key IN ({slots})", chunk))
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        if not entries:
            return
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not self._path.exists():
                self._path.touch(mode=0o600)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
                yield database
        except (OSError, sqlite3.Error) as error:
            raise GclrError(f"Cannot use the cache {self._path}: {error}. Choose another with --cache.") from error


class VectorStore(PartStore):
    """Vectors that gclr 0.4 and earlier kept in a database move to parts as they are used."""

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        found = super().get(keys := list(keys))
        if isinstance(self.folder, Path):
            self.put(older := Store(self.folder.with_suffix(".sqlite")).get(key for key in keys if key not in found))
            found |= older
        return found


class Mirrored:
    """A cache, and a run's own copy of what it used, which goes wherever the run's folder goes."""

    def __init__(self, shared: Cache) -> None:
        self.shared = shared
        self.own: Cache | None = None

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        if self.own is None:
            return self.shared.get(keys)
        found = self.own.get(keys := list(keys))
        borrowed = self.shared.get(key for key in keys if key not in found)
        self.own.put(borrowed)
        return found | borrowed

    def put(self, entries: Mapping[str, bytes]) -> None:
        if self.own is not None:
            self.own.put(entries)
        self.shared.put(entries)
