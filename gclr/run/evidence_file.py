"""evidence.parquet: all that the run's model learned from."""

from collections.abc import Sequence

import pyarrow as pa

from gclr.evidence.table import GIVEN, NO_ANSWER, Evidence
from gclr.io.storage import parquet_bytes

EVIDENCE = "evidence.parquet"


def evidence_bytes(ids: Sequence[str], evidence: Evidence, asked_source: str) -> bytes:
    """Classes go by their numbers, which outlast a renaming."""
    columns = {
        "id": pa.array([ids[node] for node in evidence.nodes.tolist()], pa.string()),
        "source": pa.array([asked_source, "given"]).take(pa.array(evidence.rounds == GIVEN).cast(pa.int8())),
        "round": pa.array(evidence.rounds, mask=evidence.rounds <= GIVEN),
        "class": pa.array(evidence.labels, mask=evidence.labels == NO_ANSWER),
    }
    return parquet_bytes(pa.table(columns))
