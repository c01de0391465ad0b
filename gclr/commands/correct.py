"""`gclr correct`: a person's labels stand for their own nodes, and teach the model or else measure it."""

from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.asking.classes import check_codebook, classes_named, numbered, sets_named
from gclr.codebook import Concept, catch_all, is_catch_all, spoken
from gclr.errors import GclrError
from gclr.evidence.sets import are_same
from gclr.io.progress import Progress
from gclr.io.readers.columns import Column
from gclr.io.readers.labels import label_column
from gclr.io.readers.pieces import read_columns
from gclr.io.readers.reading import Reading
from gclr.io.spreadsheet import SEPARATOR, as_written
from gclr.pipeline.correcting import correcting
from gclr.pipeline.refit import kept_views, refit
from gclr.pipeline.teaching import teach
from gclr.run.edits import EditedRun
from gclr.run.people import Draw
from gclr.run.result import Result, Run
from gclr.run.sheets import SHEET_COLUMNS, rows_meant
from gclr.settings import ColumnSettings, parse, table_source

_NONE_OF_THESE = "None of these"


def correct(
    run: Run,
    answers: Any,
    *,
    only_these: bool = False,
    new_classes: bool = False,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Give some documents a person's labels for good, and learn from them for the others. It changes the run.

    `answers` is a filled-in sheet of `gclr.review`, any other table of `id` and `label`, or a Series of labels by id.
    Rows without a label are passed over, and "none" is for what fits no class. With `only_these`, no other label
    changes. With `new_classes`, a label that is no class becomes one. An audit's rows teach nothing: they give
    `summary["accuracy"]`.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> gclr.correct(run, pd.Series({1002: "Unlocking"})).assignments.source[1]
    'person'
    """
    answers, progress = table_source(answers), progress or Progress()
    with correcting(run, progress, changes_classes=False) as correction, ExitStack() as stack:
        edited = correction.run
        reading = Reading(parse(ColumnSettings, {"encoding": encoding}).encoding, progress.warn, edited.summary.names)
        sheet = _read(edited, answers, reading)
        added = _classes_to_add(edited, sheet, answers, new_classes)
        has_lessons = bool(sheet["draw"].isna().any())
        if teaches := has_lessons and not only_these and edited.space is not None:
            stack.enter_context(progress.stage("fit the model"))
            views = stack.enter_context(kept_views(edited, progress))
            before = refit(edited, views)
        edited.summary.is_model_current = edited.is_model_current and not has_lessons
        for concept in added:
            edited.add_class(concept)
        count, changed = _take(edited, sheet, answers)
        what = f"A person labelled {count:,} documents, which changed {changed:,} of them."
        what += f" New classes: {', '.join(repr(each.name) for each in added)}." * bool(added)
        others = teach(correction, views, before) if teaches else 0
        what += f" The model learned from them, which changed {others:,} other labels." * teaches
        _loosen_agreement(edited, changed + others)
        return correction.save(what)


def _read(run: EditedRun, answers: Any, reading: Reading) -> pd.DataFrame:
    """The filled rows, as `rows_meant` gives them, with a list of names for `said`."""
    table = read_columns(answers, "answers", [*SHEET_COLUMNS, Column("labels", ("labels",), required=False)], reading)
    if run.summary.is_multi_label and "labels" in table.column_names:
        raise GclrError(
            f"{answers} has both label and labels. Keep one, named label, in which several are joined by {SEPARATOR}."
        )
    labels = label_column(table, "answers", reading)
    if not (said := [as_written(label) for label in labels if label]):
        raise GclrError(f"No row of {answers} has a label; fill in that column first.")
    sheet = rows_meant(table.filter(pa.array(list(map(bool, labels)))), run)
    is_foreign = sheet["draw"].dropna().map(lambda draw: Draw.parse(draw).row_count != len(run))
    if is_foreign.any():
        reading.warn("That audit was drawn from another set of documents, so its rows count as plain corrections.")
        sheet["draw"] = None
    if sheet["draw"].count() and (blank := len(labels) - len(said)):
        reading.warn(f"{blank:,} rows of the audit are blank. If they were the hard ones, the estimate is too high.")
    present = cache(run.summary.present_name)
    parts = (label.split(SEPARATOR) if run.summary.is_multi_label else [label] for label in said)
    return sheet.assign(said=[[present(" ".join(each.split())) for each in own if each.strip()] for own in parts])


def _classes_to_add(run: EditedRun, sheet: pd.DataFrame, answers: Any, are_welcome: bool) -> list[Concept]:
    """Words such as "none" are rewritten in the sheet, as the name of the catch-all class."""
    codebook, names = run.summary.codebook, numbered([name for own in sheet["said"] for name in own])[1]
    strange = [name for name, place in zip(names, classes_named(names, codebook), strict=True) if place < 0]
    nowhere, added = list(filter(is_catch_all, strange)), [Concept(name=n) for n in strange if not is_catch_all(n)]
    if added and not are_welcome:
        raise GclrError(
            f"{answers} gives the label {added[0].name!r}, but the run's classes are: "
            f"{', '.join(codebook.names[:20])}. To make it a class, add --new-classes."
        )
    if nowhere:
        own = _NONE_OF_THESE if spoken(nowhere[0]) == "none" else nowhere[0]
        other = own if codebook.other is None else codebook.names[codebook.other]
        added += [catch_all(other)] * (codebook.other is None)
        meant = dict.fromkeys(map(spoken, nowhere), other)
        sheet["said"] = [[meant.get(spoken(name), name) for name in own] for own in sheet["said"]]
    if added:
        check_codebook(codebook.model_copy(update={"classes": (*codebook.classes, *added)}))
    return added


def _take(run: EditedRun, sheet: pd.DataFrame, answers: Any) -> tuple[int, int]:
    """Returns how many rows the sheet labels, and how many of those it changes."""
    sets = sets_named(sheet["said"].map(SEPARATOR.join).tolist(), run.summary.codebook, run.summary.is_multi_label)
    rows, firsts, places = np.unique(sheet["row"], return_index=True, return_inverse=True)
    if (is_bad := ~are_same(sets, sets[firsts][places]) | (sets[:, 0] < 0)).any():
        flaw = "no label but separators" if sets[is_bad.argmax(), 0] < 0 else "two labels"
        raise GclrError(f"{answers} gives id {sheet['id'][is_bad.argmax()]!r} {flaw}.")
    sets, sheet, guesses = sets[firsts], sheet.iloc[firsts].set_index("row"), run.sets()[rows]
    before = run.labels().set_index("row").loc[rows]
    is_new = ~sheet.index.isin(run.people.index)
    entries = {"source": before["source"].astype(str), "since": len(run.summary.corrections), "stratum": 0}
    run.people = pd.concat([run.people, pd.DataFrame(entries, sheet.index)[is_new]])
    run.guess(rows[is_new], guesses[is_new], before["confidence"].to_numpy()[is_new])
    drawn = sheet[sheet["draw"].notna()]
    run.people.loc[drawn.index, ["draw", "stratum"]] = drawn[["draw", "stratum"]]
    run.give(rows, sets, np.ones(len(rows)), "person")
    return len(rows), int((~are_same(sets, guesses) | (before["class"] < 0)).sum())


def _loosen_agreement(run: EditedRun, changed: int) -> None:
    """Each label that changed may have gained the model's answer, or lost it."""
    summary, share = run.summary, changed / len(run)
    if (agreement := summary.agreement) and agreement.low is not None and agreement.high is not None:
        agreement.low, agreement.high = max(agreement.low - share, 0), min(agreement.high + share, 1)
        if summary.target:
            summary.target.proven = agreement.low >= summary.target.share
