"""`gclr review` and `gclr correct`: doubtful nodes go out to a person, and the answers come back as certain."""

import difflib
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.asking.classes import classes_named
from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.io.readers.columns import Column, rows_of, text_column
from gclr.io.readers.labels import label_column, trimmed_column
from gclr.io.readers.reading import Reading
from gclr.io.readers.tables import read_columns
from gclr.io.spreadsheet import as_written, csv_bytes
from gclr.io.storage import write_new_file
from gclr.pipeline.correcting import correcting
from gclr.run.result import Result, Run, codebook_of, id_dtype_of, with_ids_as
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
    table, names, (candidates, _) = stored.assignments, np.array(stored.names, object), stored.candidates()
    open_rows = np.flatnonzero(~table["source"].isin(("given", "person")))
    rows = open_rows[np.argsort(table["confidence"].to_numpy()[open_rows], kind="stable")[:count]]
    ids, guesses = (
        table["id"].iloc[rows].tolist(),
        np.where(stored.places() < 0, candidates[:, 0], stored.places())[rows],
    )
    sheet = pd.DataFrame(
        {
            "id": ids,
            "label": "",
            "guess": names[guesses],
            "confidence": table["confidence"].to_numpy()[rows].round(2),
            "runner_up": [
                next((names[at] for at in own if at != guess), "")
                for own, guess in zip(candidates[rows], guesses, strict=True)
            ],
            "text": [" ".join(text.split()) for text in stored.texts(rows)],
            "key": list(map(_key, rows, ids, stored.texts(rows))),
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
    with correcting(run, progress, changes_classes=False) as (stored, save):
        reading = Reading(parse(ColumnSettings, {"encoding": encoding}).encoding, progress.warn, stored.names)
        sheet = read_columns(answers, "answers", _COLUMNS, reading)
        labels = label_column(sheet, "answers", reading)
        if not (said := [as_written(label) for label in labels if label]):
            raise GclrError(f"No row of {answers} has a label; fill in that column first.")
        table, rows = stored.assignments, _rows(sheet.filter(pa.array(list(map(bool, labels)))), stored)
        places = classes_named(said, codebook_of(stored.summary))
        if (places < 0).any():
            known = ", ".join(stored.names[:20])
            raise GclrError(f"{answers} gives the label {said[places.argmin()]!r}, but the run's classes are: {known}.")
        answered = pd.DataFrame({"row": rows, "place": places}).drop_duplicates()
        if len(twice := answered["row"][answered["row"].duplicated()]):
            raise GclrError(f"{answers} gives id {table['id'][twice.iloc[0]]!r} two labels.")
        changed = int((stored.places()[answered["row"]] != answered["place"]).sum())
        table.loc[answered["row"], "label"] = [stored.names[place] for place in answered["place"]]
        table.loc[answered["row"], ["confidence", "source"]] = [1.0, "person"]
        return save(f"A person labelled {len(answered):,} nodes, which changed {changed:,} of them.")


def _key(row: int, node_id: str, text: str) -> str:
    """A spreadsheet turns 007 into 7, and rounds a long id. It leaves this alone."""
    return f"node_{row}_{_checksum(node_id)}_{_checksum(text)}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"


def _rows(sheet: pa.Table, run: StoredRun) -> list[int]:
    written = text_column(sheet, "id").fill_null("").to_pylist()
    ids = run.stored["id"].cast(pa.large_string()).combine_chunks()
    exact, unquoted = (
        rows_of(pa.chunked_array([each], pa.large_string()), ids).to_pylist()
        for each in (written, list(map(as_written, written)))
    )
    rows = [row if row >= 0 else other for row, other in zip(exact, unquoted, strict=True)]
    keys, texts = (
        trimmed_column(sheet, name) if name in sheet.column_names else [None] * len(sheet) for name in ("key", "text")
    )
    marks = [re.fullmatch(r"node_([0-9]+)_([0-9a-f]+)_?([0-9a-f]*)", key or "") for key in keys]
    for at, mark in enumerate(marks):
        if mark and int(mark[1]) < len(ids) and _checksum(ids[int(mark[1])].as_py()) == mark[2]:
            rows[at] = int(mark[1])
    if -1 in rows:
        raise GclrError(f"No node of this run has the id {written[rows.index(-1)]!r}.")
    for node_id, mark, text, own in zip(written, marks, texts, run.texts(np.array(rows)), strict=True):
        if _checksum(own) != mark[3] if mark and mark[3] else text and not _are_alike(as_written(text), own):
            raise GclrError(
                f"The sheet was made from other texts: in this run, id {node_id!r} is {' '.join(own.split())[:60]!r}. "
                "To go by the ids alone, delete its columns key and text."
            )
    return rows


def _are_alike(text: str, opening: str) -> bool:
    """A table may quote more or less of a document than the run kept, and a spreadsheet may have altered it."""
    shorter, longer = sorted((" ".join(each.casefold().split())[: len(opening)] for each in (text, opening)), key=len)
    return shorter in longer or difflib.SequenceMatcher(None, shorter, longer, autojunk=False).ratio() > _ALIKE
