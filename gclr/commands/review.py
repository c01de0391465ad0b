"""`gclr review`: a sheet for a person to label, of the nodes that will teach most or of a fair sample."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gclr.asking.selection import Picker, by_model
from gclr.errors import GclrError
from gclr.evidence.audit import stratified_draw
from gclr.evidence.model import Fitted
from gclr.evidence.suspects import suspects
from gclr.io.progress import Progress
from gclr.io.spreadsheet import SEPARATOR, sheet_bytes
from gclr.io.storage import check_new_file, write_new_file
from gclr.pipeline.refit import kept_views, refit
from gclr.run.people import Draw
from gclr.run.result import Run, id_dtype_of, with_ids_as
from gclr.run.sheets import audit_key, key_of
from gclr.run.stored_run import StoredRun
from gclr.settings.locations import locate
from gclr.settings.method import METHOD
from gclr.stages.columns import KEPT_CLASSES
from gclr.stages.kept import KeptViews
from gclr.views.linalg import row_sample

_MOST_ROWS = 100_000
_SUSPECT_SHARE = 1 / 3  # of a sheet, at most, unless nothing else is left to label
_LEAST_SURE_SHARE = 0.05  # they teach little, but show what fits nowhere
_LOOKED_AT = 20_000
_REASONS = ("Will teach the most", "The given label looks wrong")


def review(
    run: Run,
    *,
    count: int = 50,
    audit: bool = False,
    seed: int = 0,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Pick `count` documents for a person to label. Fill in their `label`, and give them to `gclr.correct`.

    They are those that the run will learn most from, and given labels that look wrong. With `audit` they are instead a
    random sample, by `seed`, that hides the run's guesses; `correct` then estimates the accuracy. `out` also writes the
    rows to a .csv or .xlsx file.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> len(gclr.review(run, count=20))
    20
    """
    if not 1 <= count <= _MOST_ROWS or seed < 0:
        raise GclrError(f"The count must be 1 or more, and at most {_MOST_ROWS:,}; the seed, 0 or more.")
    if out is not None:
        check_new_file(out, overwrite)
    stored = StoredRun(run)
    sheet = _audit(stored, count, seed) if audit else _lessons(stored, count, seed, progress or Progress())
    if out is not None:
        write_new_file(out, sheet_bytes(locate(out).name, sheet, stored.summary.codebook), overwrite)
    return with_ids_as(sheet, id_dtype_of(run))


def _audit(run: StoredRun, count: int, seed: int) -> pd.DataFrame:
    if (labels := run.labels().query("source != 'person'")).empty:
        raise GclrError("A person has labelled every row, so there is nothing to audit.")
    places, strata, sizes = stratified_draw(labels["confidence"].to_numpy(), count, seed)
    sheet, draw = (
        _sheet(run, labels.index.to_numpy()[places]),
        Draw(len(run), len(run.summary.corrections), seed, sizes),
    )
    keys = [audit_key(key, stratum, draw) for key, stratum in zip(sheet["key"], strata, strict=True)]
    return sheet[["id", "label", "text"]].assign(key=keys)


def _lessons(run: StoredRun, count: int, seed: int, progress: Progress) -> pd.DataFrame:
    labels = run.labels()
    open_nodes = labels[~labels["source"].isin(("given", "person"))].sort_values(["confidence", "row"]).index.to_numpy()
    if run.space is None:
        return _sheet(run, open_nodes[:count]).assign(why=_REASONS[0])
    with progress.stage("pick the nodes"), kept_views(run, progress) as views:
        fitted = refit(run, views)
        doubted, rivals = suspects(fitted, views, max(int(_SUSPECT_SHARE * count), count - len(open_nodes)))
        picked = _most_telling(fitted, views, open_nodes, count - len(doubted), seed)
    sheet, listed = _sheet(run, np.append(picked, doubted)), slice(len(picked), None)
    sheet.loc[listed, "runner_up"] = np.array(run.summary.names, object)[rivals]
    return sheet.assign(why=np.repeat(_REASONS, [len(picked), len(doubted)]))[
        [*sheet.columns[:5], "why", "text", "key"]
    ]


def _most_telling(fitted: Fitted, views: KeptViews, least_sure: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The least sure, and then those that a round of asking would pick."""
    if len(least_sure) <= count or not count:
        return least_sure[:count]
    first, rest = np.split(least_sure, [math.ceil(_LEAST_SURE_SHARE * count)])
    rest = rest[row_sample(len(rest), max(_LOOKED_AT, 2 * count), seed)]
    picker = Picker.of("adaptive", seed, fitted, partial(by_model, fitted.model, KEPT_CLASSES))
    picker = replace(picker, is_trusted=True, doubtful_per_pick=METHOD.doubtful_per_reviewed)
    return np.append(first, rest[np.sort(picker(rest, views.take(rest), count - len(first)))])


def _sheet(run: StoredRun, nodes: np.ndarray) -> pd.DataFrame:
    rows, names = run.records(nodes, "text", "candidates").to_pylist(), run.summary.names
    by_number = [names[place] for place in run.summary.places_by_number]
    likeliest = [[by_number[at] for at in row["candidates"]] for row in rows]
    guesses = [row.get("labels") or [row["label"] or own[0]] for row, own in zip(rows, likeliest, strict=True)]
    rivals = ([name for name in own if name not in guess] for own, guess in zip(likeliest, guesses, strict=True))
    columns = {
        "id": [row["id"] for row in rows],
        "label": [""] * len(rows),
        "guess": list(map(SEPARATOR.join, guesses)),
        "confidence": [round(row["confidence"], 2) for row in rows],
        "runner_up": ["".join(own[:1]) for own in rivals],
        "text": [" ".join(row["text"].split()) for row in rows],
        "key": [key_of(row["row"], row["id"], row["text"]) for row in rows],
    }
    return pd.DataFrame(columns).astype({"runner_up": str})
