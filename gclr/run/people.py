"""people.parquet: of each row that a person has labelled, what the run would say itself, and any audit that drew it."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.evidence.audit import stood_for
from gclr.io.storage import parquet_bytes, read_parquet
from gclr.settings.locations import Location

PEOPLE = "people.parquet"
_SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "guess": pa.list_(pa.int64()),  # class numbers
        "confidence": pa.float64(),
        "source": pa.string(),  # of that guess
        "since": pa.int64(),  # the corrections that the run had before
        "draw": pa.string(),
        "stratum": pa.int64(),
    }
)


@dataclass(frozen=True)
class Draw:
    """All that the estimates need of an audit. Each row of its sheet carries it, so drawing one changes no run."""

    row_count: int  # of the run
    since: int
    seed: int
    sizes: list[int]  # of the strata

    def __str__(self) -> str:
        return "-".join(map(str, [self.row_count, self.since, self.seed, *self.sizes]))

    @classmethod
    def parse(cls, text: str) -> Self:
        row_count, since, seed, *sizes = map(int, re.findall("[0-9]+", text))
        return cls(row_count, since, seed, sizes)


def read_people(folder: Location) -> pd.DataFrame:
    """Its index is the row. A run up to format 4 has corrections without an entry."""
    table = read_parquet(folder / PEOPLE) if (folder / PEOPLE).is_file() else _SCHEMA.empty_table()
    return table.to_pandas().astype({"draw": object}).set_index("row")


def people_bytes(people: pd.DataFrame) -> bytes:
    return parquet_bytes(pa.Table.from_pandas(people.reset_index(names="row"), _SCHEMA).replace_schema_metadata())


def design_of(people: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`weights`, `strata` and `covered`, as an `Audit` has them. Several draws count by their numbers of rows."""
    weights, covered, strata = np.zeros(len(people)), np.zeros(len(people)), np.full(len(people), -1)
    for text in people["draw"].dropna().unique():
        draw, own = Draw.parse(text), (people["draw"] == text).to_numpy()
        share, bands = own.sum() / people["draw"].count(), people["stratum"][own].to_numpy(int)
        weights[own], strata[own] = share * (stood_for(bands, draw.sizes) - 1), strata.max() + 1 + bands
        covered += share * (~own & (people["since"] >= draw.since).to_numpy())
    return weights, strata, covered
