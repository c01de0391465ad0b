"""evidence.parquet: all that the run's model learned from."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gclr.evidence.table import GIVEN, NO_ANSWER, Evidence
from gclr.io.arrays import named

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
            }
        )
