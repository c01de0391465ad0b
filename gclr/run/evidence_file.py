"""evidence.parquet: all that the run's model learned from."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.evidence.table import CHECK, GIVEN, NO_ANSWER, Evidence
from gclr.io.arrays import array, lists_of, named, padded
from gclr.io.parquet_rows import ParquetRows
from gclr.settings.locations import Location
from gclr.views.linalg import row_sample

EVIDENCE = "evidence.parquet"
_ROWS_AT_ONCE = 2**20


def evidence_tables(ids_of: Callable[[np.ndarray], Any], evidence: Evidence, asked_source: str) -> Iterator[pa.Table]:
    """Classes go by their numbers, which outlast a renaming."""
    for rows in np.array_split(np.arange(len(evidence)), len(evidence) // _ROWS_AT_ONCE + 1):
        part = evidence.where(rows)
        yield pa.table(
            {
                "id": ids_of(part.nodes).cast(pa.string()),
                "source": named(part.rounds == GIVEN, [asked_source, "given"]),
                "round": pa.array(part.rounds.astype(np.int64), mask=part.rounds <= GIVEN),
                "class": pa.array(part.labels.astype(np.int64), mask=part.labels == NO_ANSWER),
                **({"classes": lists_of(part.sets)} if part.is_multi_label else {}),
            }
        )


def read_answers(folder: Location, nodes_with: Callable[[list[str]], np.ndarray], most: int) -> Evidence:
    """A sample of the answers, with the numbers of their classes. A run of `learn`, or of format 1, kept none."""
    if not (folder / EVIDENCE).is_file():
        return Evidence.none()
    file = ParquetRows([folder / EVIDENCE])
    is_answer = (pc.and_(pc.not_equal(rows["source"], "given"), rows["class"].is_valid()) for _, rows in file.batches())
    rows = np.flatnonzero(np.concatenate([np.array([], bool), *is_answer]))
    table = file.take(rows[row_sample(len(rows), most)])
    sets = padded(table["classes"]) if "classes" in table.column_names else array(table, "class")
    answers = Evidence.of(nodes_with(table["id"].to_pylist()), sets)
    return replace(answers, rounds=table["round"].fill_null(CHECK).to_numpy().astype(np.int16))
