"""`gclr review` and `gclr correct`: doubtful nodes go out to a person, and the answers come back as certain."""

import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.asking.classes import classes_named
from gclr.errors import GclrError
from gclr.graph.columns import Column, label_column, pick_columns, rows_of, text_column
from gclr.graph.tables import read_table
from gclr.progress import Progress
from gclr.report.spreadsheet import as_written, csv_bytes
from gclr.storage import locate, write_new_file
from gclr.workflows.correcting import correcting
from gclr.workflows.result import Result, codebook_of
from gclr.workflows.stored_run import StoredRun

_COLUMNS = (Column("id", ("id",)), Column("label", ("label",)), Column("key", ("key",), required=False))


def review(run: str | Path, *, count: int = 50, out: str | Path | None = None, overwrite: bool = False) -> pd.DataFrame:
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
            "key": list(map(_key, rows, ids)),
        }
    )
    if out is not None:
        write_new_file(out, csv_bytes(sheet, "utf-8-sig"), overwrite)  # without the mark, Excel misreads UTF-8
    return sheet


def correct(run: str | Path, answers: str | Path, *, progress: Progress | None = None) -> Result:
    """Give the nodes in a table of `id` and `label` those labels for good. Rows without a label are passed over."""
    sheet = pick_columns(read_table(locate(answers), _COLUMNS), "answers", _COLUMNS)
    sheet = sheet.filter(pa.array([label is not None for label in label_column(sheet)], pa.bool_()))
    if not len(sheet):
        raise GclrError(f"No row of {answers} has a label; fill in that column first.")
    with correcting(run, progress) as (stored, save):
        table, rows = stored.assignments, _rows(sheet, stored.stored["id"])
        said = [as_written(label or "") for label in label_column(sheet)]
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


def _key(row: int, node_id: str) -> str:
    """A spreadsheet turns 007 into 7, and rounds a long id. It leaves this alone."""
    return f"node_{row}_{zlib.crc32(node_id.encode()):x}"


def _rows(sheet: pa.Table, ids: pa.ChunkedArray) -> list[int]:
    written = text_column(sheet, "id").fill_null("").to_pylist()
    every_id = ids.cast(pa.large_string()).combine_chunks()
    exact, unquoted = (
        rows_of(pa.chunked_array([each], pa.large_string()), every_id).to_pylist()
        for each in (written, list(map(as_written, written)))
    )
    rows = [row if row >= 0 else other for row, other in zip(exact, unquoted, strict=True)]
    for at, key in enumerate(label_column(sheet, "key") if "key" in sheet.column_names else ()):
        if found := re.fullmatch(r"node_([0-9]+)_\w+", key or ""):
            row = int(found[1])
            rows[at] = row if row < len(ids) and _key(row, ids[row].as_py()) == key else rows[at]
    if -1 in rows:
        raise GclrError(f"No node of this run has the id {written[rows.index(-1)]!r}.")
    return rows
