"""`gclr review` and `gclr correct`: doubtful nodes go out to a person, and the answers come back as certain."""

import difflib
import re
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.asking.classes import classes_named
from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.io.readers.columns import Column, text_column
from gclr.io.readers.labels import label_column, trimmed_column
from gclr.io.readers.pieces import read_columns
from gclr.io.readers.reading import Reading
from gclr.io.spreadsheet import as_written, csv_bytes
from gclr.io.storage import write_new_file
from gclr.pipeline.correcting import correcting
from gclr.run.result import Result, Run, id_dtype_of, with_ids_as
from gclr.run.stored_run import StoredRun
from gclr.settings import ColumnSettings, parse, table_source

_COLUMNS = (
    Column("id", ("id",)),
    Column("label", ("label",)),
    Column("key", ("key",), required=False),
    Column("text", ("text",), required=False),
)
_ALIKE = 0.8


def review(run: Run, *, count: int = 50, out: str | Path | None = None, overwrite: bool = False) -> pd.DataFrame:
    """The run's `count` most doubtful nodes that no person has labelled, with an empty `label` to fill in."""
    if count < 1:
        raise GclrError("The count must be 1 or more.")
    stored = StoredRun(run)
    doubtful = pd.DataFrame()
    for frame in stored.frames():
        open_rows = frame.loc[~frame["source"].isin(("given", "person")), ["id", "confidence"]]
        doubtful = pd.concat([doubtful, open_rows]).sort_values("confidence", kind="stable")[:count]
    rows = stored.records(stored.nodes_with(doubtful["id"].astype(str).tolist()), "text", "candidates").to_pylist()
    names = [stored.summary.names[place] for place in stored.summary.places_by_number]
    guesses = [row["label"] if row["label"] in names else names[row["candidates"][0]] for row in rows]
    sheet = pd.DataFrame(
        {
            "id": [row["id"] for row in rows],
            "label": "",
            "guess": guesses,
            "confidence": doubtful["confidence"].to_numpy().round(2),
            "runner_up": [
                next((names[at] for at in row["candidates"] if names[at] != guess), "")
                for row, guess in zip(rows, guesses, strict=True)
            ],
            "text": [" ".join(row["text"].split()) for row in rows],
            "key": [_key(row["row"], row["id"], row["text"]) for row in rows],
        }
    )
    if out is not None:
        write_new_file(out, csv_bytes(sheet, "utf-8-sig"), overwrite)  # without the mark, Excel misreads UTF-8
    return with_ids_as(sheet, id_dtype_of(run))


def correct(run: Run, answers: Any, *, encoding: str | None = None, progress: Progress | None = None) -> Result:
    """Give the nodes in a table of `id` and `label` those labels for good. Rows without a label are passed over.

    `answers` is a file, a data frame, or a Series of labels by id.
    """
    answers, progress = table_source(answers), progress or Progress()
    with correcting(run, progress, changes_classes=False) as correction:
        edited, names = correction.run, correction.run.summary.names
        reading = Reading(parse(ColumnSettings, {"encoding": encoding}).encoding, progress.warn, names)
        sheet = read_columns(answers, "answers", _COLUMNS, reading)
        labels = label_column(sheet, "answers", reading)
        if not (said := [as_written(label) for label in labels if label]):
            raise GclrError(f"No row of {answers} has a label; fill in that column first.")
        meant = _meant(sheet.filter(pa.array(list(map(bool, labels)))), edited)
        if ((places := classes_named(said, edited.summary.codebook)) < 0).any():
            known = ", ".join(names[:20])
            raise GclrError(f"{answers} gives the label {said[places.argmin()]!r}, but the run's classes are: {known}.")
        answered = meant.assign(label=[names[place] for place in places]).drop_duplicates().set_index("row")
        if len(twice := answered["id"][answered.index.duplicated()]):
            raise GclrError(f"{answers} gives id {twice.iloc[0]!r} two labels.")
        changed = sum(_differing(answered["label"], frame) for frame in edited.frames())
        edited.edits.append(partial(_take_as_certain, answered["label"]))
        return correction.save(f"A person labelled {len(answered):,} nodes, which changed {changed:,} of them.")


def _differing(labels: pd.Series, frame: pd.DataFrame) -> int:
    rows = frame.index.intersection(labels.index)
    return int((frame["label"][rows] != labels[rows]).sum())


def _take_as_certain(labels: pd.Series, frame: pd.DataFrame) -> None:
    rows = frame.index.intersection(labels.index)
    frame.loc[rows, "label"] = labels[rows]
    frame.loc[rows, ["confidence", "source"]] = [1.0, "person"]


def _key(row: int, node_id: str, text: str) -> str:
    """A spreadsheet turns 007 into 7, and rounds a long id. It leaves this alone."""
    return f"node_{row}_{_checksum(node_id)}_{_checksum(text)}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"


def _meant(sheet: pa.Table, run: StoredRun) -> pd.DataFrame:
    """The run's `row` and `id` for each row of the sheet."""
    written = text_column(sheet, "id").fill_null("").to_pylist()
    keys, texts = (trimmed_column(sheet, name) for name in ("key", "text"))
    marks = [re.fullmatch(r"node_([0-9]+)_([0-9a-f]+)_?([0-9a-f]*)", key or "") for key in keys]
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
    return records.select(["row", "id"]).to_pandas()


def _are_alike(text: str, opening: str) -> bool:
    """A table may quote more or less of a document than the run kept, and a spreadsheet may have altered it."""
    shorter, longer = sorted((" ".join(each.casefold().split())[: len(opening)] for each in (text, opening)), key=len)
    return shorter in longer or difflib.SequenceMatcher(None, shorter, longer, autojunk=False).ratio() > _ALIKE
