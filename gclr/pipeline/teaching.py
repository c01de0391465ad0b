"""What a person's labels change of the other nodes."""

from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.evidence.model import Fitted
from gclr.evidence.sets import are_same, mapped
from gclr.io.arrays import conformed, padded, table_of
from gclr.io.node_files import TRACE_ROWS_PER_GROUP
from gclr.io.parquet_rows import write_parquet
from gclr.io.shards import Sharding, Shards, in_order
from gclr.pipeline.correcting import Correction
from gclr.pipeline.refit import refit
from gclr.run.edits import EditedRun
from gclr.run.folder import FORMAT_VERSION
from gclr.run.saved_model import MODEL, with_space
from gclr.run.stored_run import BELIEFS, REFIT
from gclr.stages.kept import KeptViews, compare
from gclr.stages.read import SHARD_NODES
from gclr.stages.write import tables_in


def teach(correction: Correction, views: KeptViews, before: Fitted) -> int:
    """Fit again, and return how many labels that changed. `before` was fitted in the same way, without the new rows.

    A label changes only where the two models differ. So one that an earlier model gave, as before an update, stays.
    """
    run, stages = correction.run, views.stages
    assert stages is not None
    after, labels, sets = refit(run, views), run.labels(), run.sets()[run.rows()]
    is_multi_label, is_audited = run.summary.is_multi_label, labels["row"].isin(_audited(run)).to_numpy()
    is_open, numbers = (labels["source"] == "graph").to_numpy(), np.array(run.summary.class_numbers)
    likeliest, given, changed = stages.shards("refit", Sharding(len(run), SHARD_NODES)), [], 0
    tasks = [(likeliest.sharding.nodes(shard), None) for shard in likeliest.sharding]
    for shard, now in views.map(partial(compare, before.model, after.model, is_multi_label), tasks):
        nodes, is_same = tasks[shard][0], are_same(now["sets"], sets[tasks[shard][0]])
        takes = is_open[nodes] & (now["is_moved"] | is_same)
        changed += int((takes & ~is_same).sum())
        given.append((labels["row"].to_numpy()[nodes[takes]], now["sets"][takes], now["confidence"][takes]))
        _guess_anew(run, labels["row"].to_numpy()[nodes], now, is_audited[nodes])
        new = table_of({"candidates": numbers[now["candidates"]].astype("i4"), "probabilities": now["probabilities"]})
        old = run.beliefs.take(nodes, *BELIEFS)
        likeliest.write(shard, _either(takes, new, old))
    rows, new_sets, confidence = (np.concatenate(each) for each in zip(*given, strict=True))
    run.give(rows[order := np.argsort(rows)], new_sets[order], confidence[order], "graph")
    _hold_out(run, views, after, labels)
    correction.files[REFIT] = partial(_write, likeliest)
    _keep_model(correction, after)
    return changed


def _audited(run: EditedRun) -> pd.Index:
    return run.people.index[run.people["draw"].notna()]


def _guess_anew(run: EditedRun, rows: np.ndarray, now: dict[str, np.ndarray], is_audited: np.ndarray) -> None:
    """An audited row is treated as it would be had it not been drawn."""
    people, (at,) = run.people.loc[rows[is_audited]], np.nonzero(is_audited)
    earlier = mapped(padded(pa.array(people["guess"], pa.list_(pa.int64()))), run.summary.places_by_number)
    takes = (people["source"] == "graph").to_numpy() & (now["is_moved"][at] | are_same(now["sets"][at], earlier))
    run.guess(rows[at[takes]], now["sets"][at[takes]], now["confidence"][at[takes]])


def _hold_out(run: EditedRun, views: KeptViews, fitted: Fitted, labels: pd.DataFrame) -> None:
    labelled, beliefs = fitted.labels_held_out(views)
    rows = labels["row"].to_numpy()[labelled.nodes]
    known = np.flatnonzero(np.isin(rows, run.people.index[run.people["source"] == "graph"]))
    run.guess(rows[known], *beliefs.of_rows(known).decided(run.summary.is_multi_label))


def _either(takes_new: np.ndarray, new: pa.Table, old: pa.Table) -> pa.Table:
    """With an added class, the new rows may be longer than the old."""
    schema = pa.schema({"candidates": pa.list_(pa.int32()), "probabilities": pa.list_(pa.float32())})
    parts = [
        (conformed(table.filter(own), schema), np.flatnonzero(own))
        for table, own in ((new, takes_new), (old, ~takes_new))
    ]
    return in_order(parts)


def _write(likeliest: Shards, file: BinaryIO) -> None:
    write_parquet(file, tables_in(likeliest), TRACE_ROWS_PER_GROUP)


def _keep_model(correction: Correction, fitted: Fitted) -> None:
    """Format 1 has no anchors to keep it with, so there `assign` fits it once more."""
    run, summary, space = correction.run, correction.run.summary, correction.run.required_space()
    summary.is_refitted, summary.is_model_current = True, space.viewer is not None
    summary.format_version = FORMAT_VERSION
    if space.viewer is not None:
        refitted = replace(space, model=fitted.model, numbers=summary.class_numbers)
        correction.files[MODEL] = with_space(run.folder, refitted, summary.settings.get("method", summary.command))
