"""`gclr export`: the user's own table, with a run's labels beside it."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.errors import GclrError, naming_system_errors
from gclr.io.arrays import array, conformed, places_in
from gclr.io.node_files import OPENING_CHARACTERS
from gclr.io.progress import Progress
from gclr.io.readers.columns import pick_columns, text_column
from gclr.io.readers.graph_tables import EVERY_ROW, Table, graph_tables, joined_texts, lacks_ids
from gclr.io.readers.reading import Reading
from gclr.io.readers.tables import joined
from gclr.io.scratch import MachineFiles
from gclr.io.table_file import check_table_file, rounded, write_table_file
from gclr.pipeline.engines import cache_folder
from gclr.pipeline.newcomers import columns_of
from gclr.run.result import Run
from gclr.run.stored_run import StoredRun
from gclr.settings import ColumnSettings, parse
from gclr.stages.scan import in_files

_EXPORTED = ("label", "labels", "parent", "confidence", "novelty", "source")
_PREFIX = "gclr_"


def export(
    run: Run,
    graph: Any,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **columns: Any,
) -> pd.DataFrame | None:
    """Your own table, with each row's label, confidence, novelty and source beside its columns.

    `graph` is that table, which a run does not keep. `out` is a .csv, .xlsx or .parquet file; without it, a data frame
    is returned. If the table has a column of one of our names, ours all begin with `gclr_`. A row that the run lacks
    gets no label. Keywords such as `id_column` name the columns, if they differ from the run's.

    >>> classes = "examples/ticket_classes.yaml"
    >>> run = gclr.label("examples/tickets.csv", text_columns="message", codebook=classes, model="none")
    >>> gclr.export(run, "examples/tickets.csv").columns.tolist()
    ['id', 'date', 'message', 'label', 'confidence', 'novelty', 'source']
    """
    if out is not None:
        check_table_file(out, overwrite)
    stored, progress = StoredRun(run), progress or Progress()
    chosen = parse(ColumnSettings, columns_of(stored.summary, graph) | columns)
    reading = Reading(chosen.encoding, progress.warn, keeps_cell_types=not str(out).lower().endswith(".csv"))
    with naming_system_errors(), progress.stage("write the table"):
        tables = _Export(stored, graph_tables(graph, None, chosen, cache_folder(None), reading).nodes, reading).tables()
        if out is None:
            return pa.concat_tables(tables).to_pandas()
        write_table_file(out, tables, overwrite, marks_utf8=True)
    return None


@dataclass(frozen=True)
class _Export:
    run: StoredRun
    table: Table
    reading: Reading

    def tables(self) -> Iterator[pa.Table]:
        count = found = 0
        for _, own in in_files(0, self._batches()):
            nodes = self._nodes(own, count)
            count, found = count + len(own), found + int((nodes >= 0).sum())
            yield self._beside(own, nodes)
        if not found:
            raise GclrError("The run has none of these documents. To label new ones, use gclr update or gclr assign.")
        if found < count:
            self.reading.warn(
                f"{count - found:,} rows have no label: the run lacks them, or has another text for them."
            )

    def _batches(self) -> Iterator[pa.Table]:
        """Files may differ in their columns."""
        pieces, columns = self.table.pieces, self.table.columns
        heads = [head[:0] for piece in pieces if (head := next(piece.batches(columns, self.reading), None)) is not None]
        schema = None if all(each.schema == heads[0].schema for each in heads) else joined(heads, "nodes").schema
        for piece in pieces:
            for batch in piece.batches(columns, self.reading):
                yield batch if schema is None else conformed(batch, schema)

    def _nodes(self, own: pa.Table, first_row: int) -> np.ndarray:
        """By id, if the text is still the same; else any node with that text. Or -1."""
        columns = [each for each in self.table.columns if each.name.startswith(("id", "text"))]
        numbered = own.append_column(EVERY_ROW.spellings[0], pa.array(first_row + np.arange(len(own))))
        if lacks_ids(own, columns):
            picked = pick_columns(numbered, "nodes", [EVERY_ROW, *columns[1:]])
        else:
            picked = pick_columns(numbered, "nodes", [*columns, replace(EVERY_ROW, name="row")])
        texts, nodes = joined_texts(picked), self.run.nodes_like(text_column(picked, "id").fill_null("").to_pylist())
        hashes = np.array([zlib.crc32(text.encode()) for text in texts], np.uint32)
        nodes[~self._have(nodes, texts, hashes)] = -1
        if len(lost := np.flatnonzero((nodes < 0) & np.array(list(map(bool, texts)), bool))) and self.run.space:
            known, firsts = self._by_hash
            nodes[lost] = np.append(firsts, -1)[places_in(known, hashes[lost])]
            nodes[~self._have(nodes, texts, hashes)] = -1
        return nodes

    def _have(self, nodes: np.ndarray, texts: list[str], hashes: np.ndarray) -> np.ndarray:
        openings = self.run.trace.take(nodes.clip(0), "text")["text"].to_pylist()
        is_same = np.array([own == text[:OPENING_CHARACTERS] for own, text in zip(openings, texts, strict=True)], bool)
        return is_same & (nodes >= 0) & (self._hashes[nodes] == hashes if self.run.space else True)

    @cached_property
    def _hashes(self) -> np.ndarray:
        nodes = np.arange(len(self.run))
        if vectors := self.run.vectors(MachineFiles()):
            return array(vectors.fetch(nodes, "text_hash"), "text_hash")
        return self.run.required_space().vectors(nodes)["text_hash"]

    @cached_property
    def _by_hash(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self._hashes, return_index=True)

    def _beside(self, own: pa.Table, nodes: np.ndarray) -> pa.Table:
        records = rounded(self.run.records(nodes[nodes >= 0]))
        records = records.take(pa.array((nodes >= 0).cumsum() - 1, mask=nodes < 0))
        names, prefix = [name for name in _EXPORTED if name in records.column_names], ""
        while {name.strip().lower() for name in own.column_names} & {prefix + name for name in names}:
            prefix += _PREFIX
        for name in names:
            own = own.append_column(prefix + name, records[name])
        return own
