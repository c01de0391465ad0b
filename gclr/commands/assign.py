"""`gclr assign`: a finished run's classes for new documents. Nothing of the run changes, and no LLM is asked."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from gclr.errors import GclrError, naming_system_errors
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.io.readers.graphs import build_graph, read_tables
from gclr.io.readers.links import link
from gclr.io.readers.reading import Reading
from gclr.io.readers.sources import has_no_columns
from gclr.io.spreadsheet import csv_bytes
from gclr.io.storage import check_new_file, locate, parquet_bytes, write_new_file
from gclr.io.texts import Texts
from gclr.pipeline.engines import cache_folder
from gclr.pipeline.newcomers import place_newcomers
from gclr.pipeline.workbench import Workbench
from gclr.run.numbering import class_numbers
from gclr.run.result import Run, with_ids_as
from gclr.run.stored_run import StoredRun
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import NO_COLUMN, ColumnSettings, RunSettings, parse
from gclr.views.features import text_hashes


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
    """One row for each node of `graph`, whose edges may also name the run's own nodes.

    A node that the run has, with the same text, keeps its stored assignment; without links, so it does under
    any id. Keywords name the columns.
    """
    if out is not None:
        if not locate(out).name.lower().endswith((".parquet", ".csv")):
            raise GclrError(f"{out} must end in .parquet or .csv.")
        check_new_file(out, overwrite)
    stored, progress = StoredRun(run), progress or Progress()
    if columns.get("label_column") not in (None, NO_COLUMN):
        progress.warn("label_column has no effect, since assign reads no labels.")
    with naming_system_errors():
        documents, rows, links = _read(stored, graph, edges, columns, cache, progress)
    is_new = rows >= len(stored.trace)
    progress.note(f"{documents.describe()} New to the run: {is_new.sum():,} nodes.")
    kept = [name for name in ("id", "label", "confidence", "source", "cluster") if name in stored.assignments]
    originals = np.where(is_new, _same_texts(stored, documents, np.diff(links.indptr)[rows] == 0), rows)
    table = stored.assignments[kept].iloc[originals.clip(0)].reset_index(drop=True).assign(id=documents.ids)
    table.loc[is_new, "source"] = "graph"
    if (is_new := originals < 0).any():
        with (
            RayCluster(address) as ray_cluster,
            Workbench(documents, ray_cluster, cache_folder(cache), progress) as bench,
        ):
            vectors = _vectors(stored, bench, np.flatnonzero(is_new))
        reached = np.concatenate([np.arange(len(stored.trace)), rows[is_new]])
        texts = Texts(documents.text.of(np.flatnonzero(is_new)))
        beliefs = place_newcomers(stored, texts, vectors, links[rows[is_new]][:, reached])
        sure = beliefs.confidence >= stored.summary["settings"].get("min_confidence", 0)
        table.loc[is_new, "label"] = np.array([*stored.names, None], object)[np.where(sure, beliefs.best, -1)]
        table.loc[is_new, "confidence"] = beliefs.confidence.clip(0, 1).astype(float)
        if "cluster" in table:
            table.loc[is_new, "cluster"] = np.array(class_numbers(stored.summary))[beliefs.best]
    if out is not None:
        is_csv = locate(out).name.lower().endswith(".csv")
        write_new_file(out, csv_bytes(table) if is_csv else parquet_bytes(pa.Table.from_pandas(table)), overwrite)
    return with_ids_as(table, documents.id_dtype)


def _read(
    stored: StoredRun, graph: Any, edges: Any, columns: dict[str, Any], cache: str | Path | None, progress: Progress
) -> tuple[Graph, np.ndarray, sp.csr_array]:
    """The documents; their rows in a graph of the run's nodes followed by the new ones; and that graph's links."""
    as_in_the_run = {
        name: stored.summary["settings"].get(name) for name in ("id_column", "text_columns", "embedding_column")
    }
    chosen = parse(
        ColumnSettings, ({} if has_no_columns(graph) else as_in_the_run) | columns | {"label_column": NO_COLUMN}
    )
    reading = Reading(chosen.encoding, progress.warn)
    tables = read_tables(graph, edges, chosen, cache_folder(cache), reading)
    table, old_ids = tables.nodes, stored.stored["id"].cast(pa.large_string())
    rows = pd.Index(stored.assignments["id"]).get_indexer(table["id"].to_pandas())
    is_new = rows < 0
    if stored.space is not None:
        is_new |= stored.space.own.text_hashes[rows] != text_hashes(tables.texts)
    # The new nodes come first here, so that an edge to a changed node goes to its new text.
    links, counts = link(pa.chunked_array([*table["id"].filter(is_new).chunks, *old_ids.chunks]), tables.edges)
    order = np.roll(np.arange(links.shape[0]), -is_new.sum())
    links = links[order][:, order] + sp.block_diag([stored.adjacency, sp.csr_array((is_new.sum(),) * 2)])
    rows[is_new] = len(old_ids) + np.arange(is_new.sum())
    no_links = sp.csr_array((len(table), len(table)), dtype=np.float32)
    return build_graph(tables, no_links, counts, reading), rows, sp.csr_array(links > 0, dtype=np.float32)


def _same_texts(stored: StoredRun, documents: Graph, is_unlinked: np.ndarray) -> np.ndarray:
    """For each unlinked document, the row of the run's surest node with the same text; else -1."""
    found, space = np.full(len(documents), -1), stored.space
    if space is None or (stored.summary["features"]["encoder"] is None and space.featuriser.embedding_width):
        return found  # an embedding column may tell equal texts apart
    surest_first = np.argsort(-stored.assignments["confidence"].to_numpy(), kind="stable")
    hashes, first = np.unique(space.own.text_hashes[surest_first], return_index=True)
    nodes = np.intersect1d(documents.nodes_with_text(), np.flatnonzero(is_unlinked))
    places = pd.Index(hashes).get_indexer(text_hashes(documents.text.of(nodes)))
    nodes, rows = nodes[places >= 0], surest_first[first[places[places >= 0]]]
    # Short hashes collide now and then.
    agree = [
        text.startswith(opening) for text, opening in zip(documents.text.of(nodes), stored.texts(rows), strict=True)
    ]
    found[nodes[agree]] = rows[agree]
    return found


def _vectors(stored: StoredRun, bench: Workbench, rows: np.ndarray) -> np.ndarray | None:
    featuriser, encoder, vectors = stored.required_space().featuriser, stored.summary["features"]["encoder"], None
    if encoder is not None:
        with bench.progress.stage("encode the texts"):
            vectors = bench.vectors(
                RunSettings(encoder=encoder["name"], device=_device(stored, bench)), rows, [], encoder
            )
    elif featuriser.embedding_width:
        given = bench.graph.embedding
        if given is None or given.shape[1] != featuriser.embedding_width:
            raise GclrError(
                f"The run was made from an embedding column; give one of {featuriser.embedding_width} numbers."
            )
        vectors = given[rows]
    return vectors


def _device(stored: StoredRun, bench: Workbench) -> Any:
    """A run from a GPU cluster must open on a laptop too."""
    return stored.summary["settings"]["device"] if bench.ray_cluster.attached else "auto"
