"""`gclr assign`: a finished run's classes for new documents. Nothing of the run changes, and no LLM is asked."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from gclr.io.progress import Progress
from gclr.io.readers.labels import value_counts
from gclr.io.shards import Shards
from gclr.io.storage import remove_folder
from gclr.io.table_file import check_table_file, rounded, write_table_file
from gclr.pipeline.newcomers import Host, columns_of
from gclr.pipeline.workbench import open_workbench
from gclr.run.result import Run, with_ids_as
from gclr.run.stored_run import StoredRun
from gclr.settings import NO_COLUMN, ColumnSettings, RunSettings, parse
from gclr.settings.locations import locate
from gclr.stages.newcomers import Assignments, find_known
from gclr.stages.write import in_input_order, tables_in


def assign(
    run: Run,
    graph: Any,
    edges: Any = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
    **columns: Any,
) -> pd.DataFrame:
    """Label new documents with a finished run's classes. No LLM is asked, and the run does not change.

    `run` is a run's folder or result. `graph` and `edges` are as for `gclr.cluster`, and edges may also lead to the
    run's own documents. Keywords such as `text_columns` name the columns, if they differ from the run's. A document
    that the run already has keeps its label.

    Returns a row for each document, with its `label`, `confidence` and `novelty`; `out` also writes them to a file.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> gclr.assign(run, ["My front tyre is flat"]).label[0]
    'Broken bike'
    """
    with _assigned(run, graph, edges, out, overwrite, address, cache, progress, columns) as (rows, id_dtype):
        return with_ids_as(pa.concat_tables(tables_in(rows)).to_pandas(), id_dtype)


def assign_to_file(
    run: Run,
    graph: Any,
    edges: Any = None,
    *,
    out: str | Path,
    overwrite: bool = False,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
    **columns: Any,
) -> Counter[str]:
    """As `assign`, without holding its rows. Returns the number that each label has."""
    with _assigned(run, graph, edges, out, overwrite, address, cache, progress, columns) as (rows, _):
        return sum((value_counts(each["label"].fill_null("(none)")) for each in tables_in(rows)), Counter())


@contextmanager
def _assigned(
    run: Run,
    graph: Any,
    edges: Any,
    out: str | Path | None,
    overwrite: bool,
    address: str | None,
    cache: str | Path | None,
    progress: Progress | None,
    columns: dict[str, Any],
) -> Iterator[tuple[Shards, str | None]]:
    if out is not None:
        check_table_file(out, overwrite)
    stored, progress = StoredRun(run), progress or Progress()
    if columns.get("label_column") not in (None, NO_COLUMN):
        progress.warn("label_column has no effect, since assign reads no labels.")
    summary, host = stored.summary, Host(stored)
    chosen = parse(
        ColumnSettings, columns_of(summary, graph) | columns | dict.fromkeys(("label_column", "by"), NO_COLUMN)
    )
    work = None if out is None else locate(out).parent / f".{locate(out).name}.work"
    with open_workbench(
        graph, edges, RunSettings(**dict(chosen)), address, cache, progress, work, host.outsiders
    ) as bench:
        bench.begin()
        stages, documents = host.stages_of(bench), bench.graph
        known, new_count, unknown_count = find_known(stages, documents, bench.by_id, host.old, host.tells_by_text)
        progress.note(f"{documents.describe()} New to the run: {new_count:,} nodes.")
        predictor = host.predictor(bench, known) if unknown_count else None
        classes = (summary.names, summary.class_numbers, summary.settings.get("min_confidence", 0))
        with progress.stage("label every node"):
            assignments = Assignments(documents, known, host.old, predictor, *classes, summary.codebook.top_level)
            rows = in_input_order(stages, documents, assignments, *host.old.needs.folders)
        if out is not None:
            is_exact = locate(out).name.lower().endswith(".parquet")
            write_table_file(out, tables_in(rows) if is_exact else map(rounded, tables_in(rows)), overwrite)
        yield rows, documents.id_dtype
    if work is not None:
        remove_folder(work)
