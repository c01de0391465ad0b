"""A cache as a folder of Parquet parts that never change, so that many machines can add to it without locks."""

import uuid
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gclr.io.storage import files_in, for_each, parquet_bytes, read_part, reading, write_whole
from gclr.settings.locations import Location

_PARTS_AT_HAND = 16
_PARTS_WORTH_INDEXING = 16
_INDEX = "index"  # a folder, whose file has a row for each part: its name, and the beginnings of its keys


class PartStore:
    """Keys are hashes in hexadecimal. A look-up goes by an index of 12 bytes an entry, and fetches only the parts
    that hold what it wants. The index is read when it is first needed, and travels with the store to workers.
    """

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self._added: dict[int, str] = {}  # the parts of what this process has put since

    def __getstate__(self) -> dict[str, Any]:
        return {"folder": self.folder, "_added": self._added, "_index": self._index}

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        (beginnings, numbers, names), wanted = self._index, pa.array(keys := list(keys), pa.string())
        own = _beginnings(keys)
        ranges = zip(np.searchsorted(beginnings, own), np.searchsorted(beginnings, own, "right"), strict=True)
        parts = {names[number] for first, end in ranges for number in numbers[first:end]}
        parts |= {self._added[each] for each in own.tolist() if each in self._added}

        def entries(file: Location) -> dict[str, bytes]:
            if not (part := _fetched(file)):
                return {}
            return dict(zip(*part.filter(pc.is_in(part["key"], wanted)).to_pydict().values(), strict=True))

        found = for_each(entries, [self.folder / name for name in sorted(parts)])
        return {key: value for of_part in found for key, value in of_part.items()}

    def put(self, entries: Mapping[str, bytes]) -> None:
        if entries:
            if isinstance(self.folder, Path):
                self.folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                self.folder.mkdir(exist_ok=True, mode=0o700)
            table = pa.table({"key": list(entries), "value": list(entries.values())})
            write_whole(self.folder / (name := f"{uuid.uuid4().hex}.parquet"), parquet_bytes(table))
            self._added |= dict.fromkeys(_beginnings(entries).tolist(), name)

    def refresh(self) -> None:
        """To see what other processes have put."""
        vars(self).pop("_index", None)
        self._added = {}

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """The keys' beginnings in order, the number of each one's part, and the parts' names."""
        present = [each.name for each in files_in(self.folder, ".parquet")]
        former = files_in(self.folder / _INDEX, ".parquet")
        known: dict[str, np.ndarray] = {}
        for table in filter(None, map(_present_part, former)):
            known |= zip(table["part"].to_pylist(), table["keys"].to_numpy(), strict=True)
        new = [name for name in present if name not in known]
        known |= zip(new, for_each(_keys_of, [self.folder / name for name in new]), strict=True)
        keys = [known[name] for name in present]
        if len(new) >= _PARTS_WORTH_INDEXING:
            table = pa.table({"part": present, "keys": pa.array(keys, pa.large_list(pa.uint64()))})
            write_whole(self.folder / _INDEX / f"{uuid.uuid4().hex}.parquet", parquet_bytes(table))
            for file in former:
                file.unlink(missing_ok=True)
        beginnings = np.concatenate([_beginnings([]), *keys])
        order = np.argsort(beginnings)
        return beginnings[order], np.arange(len(keys), dtype=np.int32).repeat(list(map(len, keys)))[order], present


def _beginnings(keys: Iterable[str]) -> np.ndarray:
    return np.array([int(key[:16], 16) for key in keys], np.uint64)


def _keys_of(file: Location) -> np.ndarray:
    try:
        with reading(file, in_place=False) as source:
            return _beginnings(pq.ParquetFile(source).read(["key"])["key"].to_pylist())
    except (FileNotFoundError, pa.ArrowInvalid):
        return _beginnings([])


def _present_part(file: Location) -> pa.Table | None:
    try:
        return read_part(file)
    except FileNotFoundError:  # another job has replaced the index, or the user has deleted a part
        return None


_fetched = lru_cache(maxsize=_PARTS_AT_HAND)(_present_part)
