"""A finished run as its folder holds it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.errors import GclrError, first_line
from gclr.io.storage import Location, read_parquet
from gclr.pipeline.trace import TRACE
from gclr.run.folder import read_summary
from gclr.run.numbering import places_by_number
from gclr.run.result import ASSIGNMENTS, Run, folder_of
from gclr.run.saved_model import Space, read_space

_ASSIGNED = ("id", "label", "confidence", "source", "llm_label")


class StoredRun:
    def __init__(self, run: Run) -> None:
        self.folder = folder_of(run)
        self.summary = read_summary(self.folder)
        self.trace, self.stored = _read(self.folder / TRACE), _read(self.folder / ASSIGNMENTS)
        if not set(_ASSIGNED) <= set(self.stored.column_names) or not self.stored["id"].cast(pa.string()).equals(
            self.trace["id"]
        ):
            raise GclrError(f"{self.folder / ASSIGNMENTS} no longer has the rows and columns that the run wrote.")
        self.classes: list[dict[str, Any]] = self.summary["classes"]
        self.former_names: list[str] = []  # before the edits of codebook.yaml were taken over

    @cached_property
    def assignments(self) -> pd.DataFrame:
        return self.stored.to_pandas()

    @cached_property
    def space(self) -> Space | None:
        return read_space(self.folder)

    @cached_property
    def adjacency(self) -> sp.csr_array:
        """The trace keeps no weights."""
        neighbours, count = self.trace["neighbours"], len(self.trace)
        starts = np.concatenate([[0], pc.list_value_length(neighbours).to_numpy().cumsum()])
        others = pc.list_flatten(neighbours).to_numpy()
        return sp.csr_array((np.ones(len(others), np.float32), others, starts), (count, count))

    @property
    def names(self) -> list[str]:
        return [each["name"] for each in self.classes]

    def relabel(self, names: Mapping[str, str]) -> None:
        """All at once, so that two classes may swap their names."""
        for column in {"label", "llm_label", "predicted_label"} & set(table := self.assignments):
            table[column] = table[column].where(~table[column].isin(names), table[column].map(names))

    def places(self) -> np.ndarray:
        """Of each node's label among the classes, or -1."""
        return pd.Index(self.names).get_indexer(self.assignments["label"])

    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's likeliest classes as the run left them: their places today, and their probabilities."""
        numbers, shares = (
            pc.list_flatten(self.trace[name]).to_numpy().reshape(len(self.trace), -1)
            for name in ("candidates", "probabilities")
        )
        return np.array(places_by_number(self.summary))[numbers], shares

    def texts(self, rows: np.ndarray) -> list[str]:
        """Their openings."""
        return self.trace["text"].take(pa.array(rows, pa.int64())).to_pylist()

    def required_space(self) -> Space:
        if self.space is None:
            raise GclrError(
                f"{self.folder} is of gclr 0.1, which kept no features. Run its command again, with --overwrite."
            )
        return self.space


def _read(file: Location) -> pa.Table:
    try:
        return read_parquet(file)
    except (OSError, pa.ArrowException) as error:
        raise GclrError(f"Cannot read {file}: {first_line(error)} To repair it, repeat the run's command.") from error
