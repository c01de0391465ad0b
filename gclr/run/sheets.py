"""The sheets that go out to a person, and which of the run's rows each line means when they come back."""

import difflib
import re
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.errors import GclrError
from gclr.io.readers.columns import Column, text_column
from gclr.io.readers.labels import trimmed_column
from gclr.io.spreadsheet import as_written
from gclr.run.people import Draw
from gclr.run.stored_run import StoredRun

SHEET_COLUMNS = (
    Column("id", ("id",)),
    Column("label", ("label",)),
    Column("key", ("key",), required=False),
    Column("text", ("text",), required=False),
)
_ALIKE = 0.8
_KEY = re.compile(r"node_([0-9]+)_([0-9a-f]+)_?([0-9a-f]*)(?:_audit_([0-9])_([0-9]+(?:-[0-9]+){3,}))?")


def key_of(row: int, node_id: str, text: str) -> str:
    """A spreadsheet turns 007 into 7, and rounds a long id. It leaves this alone."""
    return f"node_{row}_{_checksum(node_id)}_{_checksum(text)}"


def audit_key(key: str, stratum: int, draw: Draw) -> str:
    return f"{key}_audit_{stratum}_{draw}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"


def rows_meant(sheet: pa.Table, run: StoredRun) -> pd.DataFrame:
    """The run's `row` and `id` for each row of the sheet and, if an audit drew it, the `draw` and its `stratum`."""
    written = text_column(sheet, "id").fill_null("").to_pylist()
    keys, texts = (trimmed_column(sheet, name) for name in ("key", "text"))
    marks = [_KEY.fullmatch(key or "") for key in keys]
    keyed = {at: mark for at, mark in enumerate(marks) if mark and int(mark[1]) < len(run)}
    ids = list(written)
    of_keys = run.assignments.take([int(mark[1]) for mark in keyed.values()], "id")["id"].to_pylist()
    for (at, key), node_id in zip(keyed.items(), of_keys, strict=True):
        ids[at] = node_id if _checksum(node_id) == key[2] else ids[at]
    nodes = run.nodes_like(ids)
    nodes[nodes < 0] = run.nodes_like([as_written(ids[at]) for at in np.flatnonzero(nodes < 0)])
    if (nodes < 0).any():
        raise GclrError(f"No node of this run has the id {written[nodes.argmin()]!r}.")
    records = run.records(nodes, "text")
    for node_id, mark, text, own in zip(written, marks, texts, records["text"].to_pylist(), strict=True):
        if _checksum(own) != mark[3] if mark and mark[3] else text and not _are_alike(as_written(text), own):
            raise GclrError(
                f"The sheet was made from other texts: in this run, id {node_id!r} is {' '.join(own.split())[:60]!r}. "
                "To go by the ids alone, delete its columns key and text."
            )
    design = {"draw": [mark and mark[5] for mark in marks], "stratum": [int((mark and mark[4]) or 0) for mark in marks]}
    return records.select(["row", "id"]).to_pandas().join(pd.DataFrame(design).astype({"draw": object}))


def _are_alike(text: str, opening: str) -> bool:
    """A table may quote more or less of a document than the run kept, and a spreadsheet may have altered it."""
    shorter, longer = sorted((" ".join(each.casefold().split())[: len(opening)] for each in (text, opening)), key=len)
    return shorter in longer or difflib.SequenceMatcher(None, shorter, longer, autojunk=False).ratio() > _ALIKE
