"""Which of an update's documents are new or changed, and where they go in the run."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.asking.classes import sets_named
from gclr.errors import GclrError
from gclr.evidence.sets import are_same
from gclr.io.arrays import array, sparse
from gclr.io.graph import Graph
from gclr.io.progress import Progress
from gclr.io.shards import Shards
from gclr.io.spreadsheet import SEPARATOR
from gclr.run.stored_run import StoredRun
from gclr.run.summary import Summary
from gclr.stages.arrivals import Arrivals

_MANY_CHANGED = 20


def find_arrivals(
    run: StoredRun, graph: Graph, known: Shards, order: np.ndarray | None, goes_by_index: bool, progress: Progress
) -> tuple[Arrivals, np.ndarray]:
    """Also returns the `same` of `known`, whose nodes are those of `order`, if there is one."""
    table, rows = known.take(np.arange(len(graph))), graph.column("row", np.arange(len(graph)))
    former, same, twins = (array(table, name).astype(np.int64) for name in ("former", "same", "row"))
    changed, first_id = int(((former >= 0) & (same < 0)).sum()), None
    if 2 * changed > (former >= 0).sum() and (goes_by_index or _are_row_numbers(graph, rows)):
        if 2 * (twins >= 0).sum() > len(run):
            raise GclrError(
                "These rows have no ids of their own, and hold the run's documents in another order. Give both tables "
                "a column of ids, or give only the new rows."
            )
        former[:], same[:], changed, first_id = -1, -1, 0, _first_free_id(run)
        progress.warn(f"The rows have no ids of their own, so all are taken to be new, and numbered from {first_id}.")
    elif changed >= _MANY_CHANGED and 2 * changed > len(graph):
        progress.warn(
            f"{changed:,} of the run's ids come with another text, which replaces theirs. Are ids used twice?"
        )
    # With nothing new, one document goes through as if it had changed, and keeps its label.
    read = np.flatnonzero(same < 0) if (same < 0).any() else np.array([0])
    nodes, heirs_of, new_rows = former[read], twins[read], np.empty(len(read), np.int64)
    is_changed, labels = nodes >= 0, run.labels()
    nodes[is_changed] = nodes[is_changed] if order is None else order[nodes[is_changed]]
    new_rows[is_changed] = labels["row"].to_numpy()[nodes[is_changed]]
    sources, has_no_label = labels["source"].to_numpy()[nodes.clip(0)], graph.column("label", read) < 0
    keeps_its_label = is_changed & ((sources == "person") | ((sources == "given") & has_no_label))
    heirs_of[keeps_its_label] = new_rows[keeps_its_label]
    nodes[~is_changed] = len(run) + np.arange((~is_changed).sum())
    new_rows[~is_changed] = len(run) + np.argsort(np.argsort(rows[read[~is_changed]]))
    return Arrivals(read, nodes, new_rows, heirs_of, len(run), changed, first_id), same


def kept_links(run: StoredRun, arrivals: Arrivals, order: np.ndarray | None) -> sp.csr_array:
    """[arrivals, the run's nodes]: those that the changed documents had."""
    (changed,) = np.nonzero(arrivals.is_changed)
    links = sp.coo_array(sparse(run.trace.take(arrivals.nodes[changed], "neighbours"), "neighbours", len(run)))
    ends = (changed[links.row], links.col if order is None else np.argsort(order)[links.col])
    return sp.csr_array((np.ones(links.nnz, np.float32), ends), (len(arrivals.nodes), len(run)))


def present_label(summary: Summary, label: str) -> str:
    parts = label.split(SEPARATOR) if summary.is_multi_label else [label]
    return SEPARATOR.join(summary.present_name(each.strip()) for each in parts) if summary.renamed else label


def note_other_labels(run: StoredRun, graph: Graph, known: Shards, progress: Progress) -> None:
    """Those that the table now gives to documents whose labels an update keeps."""
    if not graph.label_names:
        return
    summary, table = run.summary, known.take(everyone := np.arange(len(graph)))
    given = graph.column("label", everyone)
    is_old = (array(table, "same") >= 0) & (given >= 0)
    names = [present_label(summary, each) for each in graph.label_names]
    sets, rows = sets_named(names, summary.codebook, summary.is_multi_label), array(table, "row")[is_old]
    differs = ~are_same(sets[given[is_old]], run.sets()[rows]) & ~np.isin(rows, run.people.index)
    if differs.any():
        progress.warn(
            f"The label column differs from the run for {differs.sum():,} earlier documents. An update leaves those as "
            "they are; to take the labels, give the table to gclr correct."
        )


def _are_row_numbers(graph: Graph, rows: np.ndarray) -> bool:
    return graph.ids(sample := graph.first(1000)) == list(map(str, rows[sample]))


def _first_free_id(run: StoredRun) -> int:
    ids = (batch["id"].cast(pa.string()) for _, batch in run.assignments.batches("id"))
    numbers = (each.filter(pc.match_substring_regex(each, "^[0-9]{1,17}$")).cast(pa.int64()) for each in ids)
    return max(pc.max(each).as_py() or 0 for each in numbers) + 1
