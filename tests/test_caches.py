"""The stores behind the caches, and what earlier releases left in them."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from gclr.io import part_store, storage
from gclr.io.caches import VectorStore, content_key
from gclr.io.part_store import PartStore

ENTRIES = {content_key(number): np.random.default_rng(number).bytes(number % 7) for number in range(200)}
KEYS = list(ENTRIES)


@pytest.fixture
def filled(tmp_path):
    for first in range(0, 200, 5):
        PartStore(tmp_path / "store").put({key: ENTRIES[key] for key in KEYS[first : first + 5]})
    return tmp_path / "store"


def test_a_look_up_fetches_only_the_parts_that_it_needs(filled, tmp_path, monkeypatch):
    assert PartStore(filled).get([*KEYS, content_key("absent")]) == ENTRIES
    moved, opened = filled.rename(tmp_path / "moved"), []
    for name in ("reading", "read_part"):
        opens = getattr(storage, name)
        monkeypatch.setattr(
            part_store, name, lambda file, opens=opens, **how: opened.append(file.parent) or opens(file, **how)
        )
    assert pickle.loads(pickle.dumps(PartStore(moved))).get(KEYS[3:7]) == {key: ENTRIES[key] for key in KEYS[3:7]}
    assert opened.count(moved) == 2


def test_keys_that_begin_alike_are_told_apart(tmp_path):
    entries = {"0" * 16 + "a": b"1", "0" * 16 + "b": b"2"}
    for key, value in entries.items():
        PartStore(tmp_path).put({key: value})
    assert PartStore(tmp_path).get([*entries, "0" * 17]) == entries


def test_a_damaged_or_deleted_part_loses_only_its_own_entries(filled):
    PartStore(filled).get([])
    damaged, deleted, *_ = filled.glob("*.parquet")
    damaged.write_bytes(damaged.read_bytes()[:40])
    deleted.unlink()
    found = PartStore(filled).get(KEYS)
    assert (len(found), found.items() <= ENTRIES.items()) == (190, True)


def test_vectors_are_found_in_the_database_and_in_the_parts_of_earlier_releases(tmp_path):
    with closing(sqlite3.connect(tmp_path / "features.sqlite")) as database, database:
        database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        database.executemany("INSERT INTO entries VALUES (?, ?)", list(ENTRIES.items())[:100])
    (tmp_path / "features").mkdir()
    pd.DataFrame(list(ENTRIES.items())[100:], columns=["key", "value"]).to_parquet(tmp_path / "features/old.parquet")
    before = (tmp_path / "features.sqlite").read_bytes()
    assert VectorStore(tmp_path / "features").get(KEYS) == ENTRIES
    assert (tmp_path / "features.sqlite").read_bytes() == before
    assert PartStore(tmp_path / "features").get(KEYS) == ENTRIES
