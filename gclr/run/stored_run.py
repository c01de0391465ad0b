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
from gclr.io.arrays import array, padded, widened, with_columns
from gclr.io.node_files import VECTORS, NodeFiles, SingleShard
from gclr.io.parquet_rows import ParquetRows
from gclr.io.readers.columns import rows_of
from gclr.io.scratch import MachineFiles
from gclr.io.shards import Sharding, Shards
from gclr.run.folder import ASSIGNMENTS, FORMAT_VERSION, SUMMARY, TRACE, RunFolder
from gclr.run.people import read_people
from gclr.run.result import Run, folder_of
from gclr.run.saved_model import Space, read_space
from gclr.run.summary import Summary
from gclr.settings.locations import Location

REFIT = "refit.parquet"  # once the model has been fitted again, it takes the place of these columns of the trace
BELIEFS = ("candidates", "probabilities")
_KINDS = {"confidence": "f4", "source": pd.CategoricalDtype(["graph", "given", "llm", "answers", "person"])}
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
    def __init__(self, run: Run, shard_home: Location | None = None) -> None:
        """`shard_home` has the folder of shards, while the other files are still being made elsewhere."""
        self._shard_home = shard_home
        self.folder, self._run = folder_of(run), run  # a result keeps its temporary folder alive
        self.summary = read_summary(self.folder)
        self.assignments = ParquetRows([self.folder / ASSIGNMENTS])
        sharded = self.sharded(MachineFiles())
        self.trace = sharded.trace if sharded else ParquetRows([self.folder / TRACE])
        self.beliefs = ParquetRows([self.folder / REFIT]) if self.summary.is_refitted else self.trace
        self.has_rows = "row" in self.trace.schema.names
        self._check(set(_ASSIGNED) <= set(self.assignments.schema.names) and len(self.assignments) == len(self))

    def __len__(self) -> int:
        return self.summary.graph.nodes

    def sharded(self, machine: MachineFiles) -> NodeFiles | None:
        if (shards := self.summary.shards) is None:
            return None
        place = (self._shard_home or self.folder) / shards.folder
        return NodeFiles.at(place, Sharding(len(self), shards.shard_nodes), machine)

    def vectors(self, machine: MachineFiles) -> Shards | None:
        """None for a small run up to format 4, which has them in its `space`, if at all."""
        if sharded := self.sharded(machine):
            return sharded.vectors
        is_apart = (self.folder / VECTORS).exists() or (self.space is not None and self.space.own is None)
        return SingleShard(self.folder, Sharding(len(self), len(self)), machine) if is_apart else None

    @cached_property
    def space(self) -> Space | None:
        return read_space(self.folder)

    @cached_property
    def people(self) -> pd.DataFrame:
        return read_people(self.folder)

    @property
    def is_model_current(self) -> bool:
        """Whether it knows of every split and correction. Up to format 4, a run did not say."""
        summary = self.summary
        if summary.is_model_current is not None or not summary.corrections:
            return summary.is_model_current is not False
        return not (any(each.split_from for each in summary.classes) or (self.labels()["source"] == "person").any())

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
        if self.summary.is_refitted and set(BELIEFS) & set(traced):
            trace = with_columns(trace, self.beliefs.take(nodes))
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
        """Of every node, in 11 bytes: its `row`, its `class` (a place, or -1), `confidence`, and `source`."""
        parts = [
            pd.DataFrame(
                {"class": self.places(each)} | {name: each[name].astype(kind) for name, kind in _KINDS.items()}
            )
            for each in self.frames()
        ]
        return pd.concat(parts).take(rows := self.rows()).reset_index(drop=True).assign(row=rows)

    def sets(self) -> np.ndarray:
        """Each row's labels, as in `gclr.evidence.sets`. One that is too doubtful for any has its best guess."""
        parts = list(map(self._sets_in, self.frames()))
        width = max(1 + self.summary.is_multi_label, *(each.shape[1] for each in parts))
        return np.vstack([widened(each, width) for each in parts])

    def _sets_in(self, frame: pd.DataFrame) -> np.ndarray:
        places = self.places(frame.assign(label=frame["label"].fillna(frame.get("predicted_label", ""))))
        if "labels" not in frame:
            return places[:, None]
        lists = pa.array(frame["labels"], pa.list_(pa.string()))
        sets = padded(lists, pd.Index(self.summary.names).get_indexer(lists.flatten().to_pandas()))
        sets[:, 0] = places
        return sets

    def rows(self) -> np.ndarray:
        return self.trace.column("row") if self.has_rows else np.arange(len(self), dtype=np.int32)

    def shuffled(self, nodes: np.ndarray) -> np.ndarray:
        """These nodes, in an order in which the first are a random sample."""
        return nodes if self.has_rows and not self.summary.updates else np.random.default_rng(0).permutation(nodes)

    def points(self, nodes: np.ndarray) -> np.ndarray:
        if (vectors := self.vectors(MachineFiles())) is None:
            return np.asarray(self.required_space().points)[nodes].astype(np.float32)
        return array(vectors.fetch(nodes, "points"), "points").astype(np.float32)

    def _check(self, holds: bool) -> None:
        if not holds:
            raise GclrError(f"{self.folder / ASSIGNMENTS} no longer has the rows and columns that the run wrote.")
