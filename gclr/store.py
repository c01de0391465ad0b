"""A persistent map from content hashes to bytes, shared by the feature and answer caches."""

import hashlib
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gclr.errors import GclrError

_KEYS_PER_QUERY = 500


def content_key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Store:
    """One SQLite file. Each `put` is a transaction, so a killed run keeps what it had finished."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as database:
            database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        remaining = iter(keys)
        with self._open() as database:
            while chunk := list(itertools.islice(remaining, _KEYS_PER_QUERY)):
                slots = ",".join("?" * len(chunk))
                found.update(database.execute(f"SELECT key, value FROM entries WHERE key IN ({slots})", chunk))
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                yield database
        except (OSError, sqlite3.Error) as error:
            raise GclrError(f"Cannot use the cache {self._path}: {error}. Choose another with --cache.") from error
