"""A finished run as its folder holds it. Only what is asked for is read.

A *row* is a place in assignments.parquet, which has the input's order; a *node* is a place in the trace. Up to
format 2 they are the same.
"""

import json
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gclr.errors import GclrError
from gclr.io.arrays import array
from gclr.io.node_files import NodeFiles
from gclr.io.parquet_rows import ParquetRows
from gclr.io.readers.columns import rows_of
from gclr.io.scratch import MachineFiles
from gclr.io.shards import Sharding
from gclr.run.folder import ASSIGNMENTS, FORMAT_VERSION, SUMMARY, TRACE, RunFolder
from gclr.run.result import Run, folder_of
from gclr.run.saved_model import Space, read_space
from gclr.run.summary import Summary
from gclr.settings.locations import Location

_ASSIGNED = ("id", "label", "confidence", "source", "llm_label")


def read_summary(folder: Location) -> Summary:
    """Of a finished run that labelled nodes."""
    if not (folder / SUMMARY).exists() and RunFolder(folder, "", (), False).has_staged_files:
        with RunFolder.existing(folder, ()).claimed():  # which puts them in place
            pass
    try:
        fields = json.loads((folder / SUMMARY).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise GclrError(f"{folder} was written by a newer gclr. Upgrade to open it.")
        if fields["command"] == "sweep":
            raise GclrError(
                f"{folder} holds a sweep, which keeps scores but no labels. "
                f"Run its winner first: gclr {fields['of']} GRAPH --config {folder / 'best.yaml'}"
            )
        return Summary.model_validate(fields)
    except (OSError, ValueError, LookupError, TypeError):
        raise GclrError(f"{folder} holds no finished gclr run.") from None


class StoredRun:
    def __init__(self, run: Run) -> None:
        self.folder, self._run = folder_of(run), run  # a result keeps its temporary folder alive
        self.summary = read_summary(self.folder)
        self.assignments = ParquetRows([self.folder / ASSIGNMENTS])
        sharded = self.sharded(MachineFiles())
        self.trace = sharded.trace if sharded else ParquetRows([self.folder / TRACE])
        self.has_rows = "row" in self.trace.schema.names
        self._check(set(_ASSIGNED) <= set(self.assignments.schema.names) and len(self.assignments) == len(self))

    def __len__(self) -> int:
        return self.summary.graph.nodes

    def sharded(self, machine: MachineFiles) -> NodeFiles | None:
        if (shards := self.summary.shards) is None:
            return None
        return NodeFiles.at(self.folder / shards.folder, Sharding(len(self), shards.shard_nodes), machine)

    @cached_property
    def space(self) -> Space | None:
        return read_space(self.folder)

    def required_space(self) -> Space:
        if self.space is None:
            raise GclrError(
                f"{self.folder} is of gclr 0.1, which kept no features. Run its command again, with --overwrite."
            )
        return self.space

    def records(self, nodes: np.ndarray, *traced: str) -> pa.Table:
        """Their `row`, their assignments, and these columns of their trace."""
        self._check(bool((nodes >= 0).all()))
        trace = self.trace.take(nodes, "id", *["row"] * self.has_rows, *traced)
        rows = array(trace, "row") if self.has_rows else nodes
        table = self.assignments.take(rows)
        self._check(table["id"].cast(pa.string()).equals(trace["id"]))
        return pa.table({"row": rows} | {n: table[n] for n in table.column_names} | {n: trace[n] for n in traced})

    def read_texts(self, nodes: np.ndarray) -> list[str]:
        """A part of each, without markup and boilerplate if the run left those out."""
        versions = [name for name in ("read", "text") if name in self.trace.schema.names]
        return pc.coalesce(*self.trace.take(nodes, *versions).select(versions).columns).to_pylist()

    def nodes_with(self, ids: list[str]) -> np.ndarray:
        """-1 for an id that no node has."""
        return self.trace.rows_with("id", pa.array(ids, pa.string()))

    def nodes_like(self, ids: list[str]) -> np.ndarray:
        """Also those whose ids are written with spaces around them, or with .0."""
        nodes = self.nodes_with(ids)
        for first, batch in self.trace.batches("id") if (nodes < 0).any() else ():
            missing = np.flatnonzero(nodes < 0)
            wanted = pa.chunked_array([[ids[at] for at in missing]], pa.string())
            found = rows_of(wanted, batch["id"].combine_chunks()).to_numpy()
            nodes[missing[found >= 0]] = first + found[found >= 0]
        return nodes

    def frames(self) -> Iterator[pd.DataFrame]:
        """The assignments in batches, whose index is the row."""
        for first, batch in self.assignments.batches():
            yield batch.to_pandas().set_axis(pd.RangeIndex(first, first + len(batch)))

    def places(self, frame: pd.DataFrame) -> np.ndarray:
        """Of each row's label among the classes, or -1."""
        return pd.Index(self.summary.names).get_indexer(frame["label"]).astype(np.int16)

    def labels(self) -> pd.DataFrame:
        """Of every node, in 11 bytes: its `row`, its `class` (a place, or -1), `confidence`, and `is_persons`."""
        parts = [
            (self.places(each), each["confidence"].astype("f4"), each["source"] == "person") for each in self.frames()
        ]
        rows, columns = self.rows(), zip(("class", "confidence", "is_persons"), zip(*parts, strict=True), strict=True)
        return pd.DataFrame({"row": rows} | {name: np.concatenate(values)[rows] for name, values in columns})

    def rows(self) -> np.ndarray:
        return self.trace.column("row") if self.has_rows else np.arange(len(self), dtype=np.int32)

    def shuffled(self, nodes: np.ndarray) -> np.ndarray:
        """These nodes, in an order in which the first are a random sample."""
        return nodes if self.has_rows else np.random.default_rng(0).permutation(nodes)

    def points(self, nodes: np.ndarray) -> np.ndarray:
        if (sharded := self.sharded(MachineFiles())) is None:
            return np.asarray(self.required_space().points)[nodes].astype(np.float32)
        return array(sharded.vectors.fetch(nodes, "points"), "points").astype(np.float32)

    def _check(self, holds: bool) -> None:
        if not holds:
            raise GclrError(f"{self.folder / ASSIGNMENTS} no longer has the rows and columns that the run wrote.")
