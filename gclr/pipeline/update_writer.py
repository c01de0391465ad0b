"""Write an update as a whole run: the earlier one's nodes as they were, and the new ones after them."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.evidence.sets import mapped
from gclr.evidence.table import Evidence
from gclr.io.arrays import array, conformed, sparse, with_columns
from gclr.io.caches import content_key
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.node_files import TRACE_ROWS_PER_GROUP, VECTORS, NodeFiles
from gclr.io.parquet_rows import ParquetRows, write_parquet
from gclr.io.scratch import ScratchFolder
from gclr.io.shards import Sharding, Shards, in_order, write_arrow
from gclr.io.storage import remove_folder
from gclr.llm.transcript import TRANSCRIPT
from gclr.pipeline.base_run import Finished
from gclr.pipeline.correcting import files_of
from gclr.pipeline.update_run import UpdateRun
from gclr.pipeline.writer import MOST_NODES_IN_SINGLE_FILES
from gclr.run.edits import EditedRun
from gclr.run.evidence_file import EVIDENCE, evidence_tables
from gclr.run.folder import ASSIGNMENTS, SUMMARY, TRACE, Content, RunFolder, json_bytes
from gclr.run.saved_model import MODEL, model_bytes
from gclr.run.summary import GraphSummary, ShardSummary, Summary, UpdateSummary
from gclr.settings.locations import Location, absolute
from gclr.stages.arrivals import LINKS_BACK, WriteTogether, renumbered
from gclr.stages.executor import Needs
from gclr.stages.read import SHARD_NODES
from gclr.stages.write import Layout, tables_in

_OF_THE_UPDATE = {"format_version", "method_version", "versions", "llm", "set_aside", "metrics", "agreement", "target"}
_OF_THE_FIRST_RUN = {
    "llm_first_run",
    "accuracy",
    "shards",
    "steps",
    "discovery",
    "k_candidates",
    "is_refitted",
    "moved",
}
_TAKEN_AT_ONCE = 2**16


def write_update(run: UpdateRun, finished: Finished, folder: RunFolder) -> Summary:
    """The run is put together in a scratch folder, from which it is counted and drawn as after a correction."""
    is_small, stages = run.arrivals.total <= MOST_NODES_IN_SINGLE_FILES, finished.labels.stages
    with run.progress.stage("write the results"), ScratchFolder() as draft:
        place = stages.folder / "nodes" if is_small else absolute(folder.begin_node_folder(content_key(stages.inside)))
        nodes, summary = _write_nodes(run, finished, place), _summary(run, finished)
        summary.shards = None if is_small else ShardSummary(folder=place.name, shard_nodes=nodes.trace.file_rows)
        space = replace(run.earlier.required_space(), own=None, points=None, over_links={}, model=finished.model)
        space = replace(space, viewer=run.views.shards.viewer, numbers=summary.class_numbers)
        (draft / MODEL).write_bytes(
            model_bytes(finished.tensors, summary.settings.get("method", summary.command), space)
        )
        write_parquet(draft / ASSIGNMENTS, _assignments(run, finished))
        write_parquet(draft / EVIDENCE, _evidence(run, finished))
        if is_small:
            write_parquet(draft / TRACE, (batch for _, batch in nodes.trace.batches()), TRACE_ROWS_PER_GROUP)
            write_arrow(draft / VECTORS, pa.concat_tables(tables_in(nodes.vectors)))
        files: dict[str, Content] = {each.name: partial(_copy, each) for each in draft.glob("[!.]*")}
        summary.timings, summary.stages = run.progress.timings(), {name: asdict(c) for name, c in stages.costs.items()}
        (draft / SUMMARY).write_bytes(json_bytes(summary.as_dict()))
        updated = EditedRun(draft, place.parent)
        updated.people = run.earlier.people.assign(draw=None)  # an audit says nothing of documents that came later
        for empty, heir in [(updated.classes[own], updated.classes[to]) for own, to in run.empty_new_classes(finished)]:
            updated.absorb(empty, heir)
        folder.write(files | {TRANSCRIPT: run.transcript()} | files_of(updated), run.progress)
        remove_folder(place / "marks")
        folder.keep_node_files(
            [] if is_small else [*nodes.trace.files, *map(nodes.vectors.file, nodes.vectors.sharding)]
        )
    return updated.summary


def _copy(source: Path, file: BinaryIO) -> None:
    with source.open("rb") as original:
        shutil.copyfileobj(original, file)


def _summary(run: UpdateRun, finished: Finished) -> Summary:
    old, new, arrivals = run.earlier.summary, finished.summary, run.arrivals
    fields = {name: value for name, value in old.as_dict().items() if name not in _OF_THE_FIRST_RUN}
    fields |= new.model_dump(mode="json", include=_OF_THE_UPDATE | ({"trust", "views"} if new.llm.asked else set()))
    summary = Summary.model_validate(fields | {"is_model_current": True})
    edges = {name: count + old.graph.edges.get(name, 0) for name, count in new.graph.edges.items()}
    # A link between two added documents is counted from both ends.
    ends = np.append(np.where(arrivals.is_changed, 2, 1), np.full(len(run.earlier), 2))
    linked = sum(
        int((run.graph.adjacency_of(shard).sign() @ ends)[~arrivals.is_changed[run.graph.sharding.nodes(shard)]].sum())
        for shard in run.graph.sharding
    )
    summary.graph = GraphSummary(nodes=arrivals.total, edges=edges | {"kept": old.graph.edges["kept"] + linked // 2})
    summary.features.encoded, summary.given = new.features.encoded, old.given + new.given
    counts = {"added": arrivals.total - arrivals.old_count, "changed": arrivals.changed_count}
    sizes = {number: each.size for number, each in zip(old.class_numbers, new.classes, strict=True) if each.size}
    own = UpdateSummary(
        **counts,
        sizes=sizes if any(counts.values()) else {},
        settings=new.settings | {"codebook": None},
        corrections_before=len(old.corrections),
    )
    summary.updates = [*old.updates, own]
    return summary


def _write_nodes(run: UpdateRun, finished: Finished, place: Location) -> NodeFiles:
    earlier, arrivals, stages = run.earlier, run.arrivals, finished.labels.stages
    sharding = Sharding(arrivals.total, run.settings.shard_nodes or SHARD_NODES)
    trace, back = stages.shards("trace", run.graph.sharding), stages.exchange("links-back", len(sharding), LINKS_BACK)
    targets = np.append(arrivals.nodes, np.arange(len(earlier)) if run.host.order is None else run.host.order)
    numbering = (targets, np.array(earlier.summary.class_numbers), sharding, len(earlier.summary.updates) + 1)
    trace_new = partial(_trace, run.graph, finished.layout, finished.labels.predictions, *numbering, trace, back)
    stages.run("trace the new nodes", trace_new, trace.sharding)
    schema = {each.name: each for each in (*earlier.trace.schema, *trace.read(0).schema)}
    schema |= {"candidates": pa.field("candidates", pa.list_(pa.int32()))}
    schema |= {"probabilities": pa.field("probabilities", pa.list_(pa.float32()))}
    files, sources = (
        NodeFiles.at(place, sharding, stages.machine),
        (earlier.trace, earlier.beliefs, trace, back.filled()),
    )
    write = WriteTogether(arrivals, *sources, run.vectors, pa.schema(schema.values()), files)
    needs = Needs([stages.root, earlier.folder])
    replace(stages, root=place, inside=()).run("write the nodes", write, sharding, needs)
    return files


def _trace(
    graph: Graph,
    layout: Layout,
    predictions: Shards,
    targets: np.ndarray,
    numbers: np.ndarray,
    sharding: Sharding,
    update: int,
    trace: Shards,
    back: Exchange,
    shard: int,
) -> None:
    """With the nodes and classes numbered as in the updated run."""
    table, nodes = layout.trace(graph, shard, predictions.read(shard)), targets[graph.sharding.nodes(shard)]
    links = renumbered(sparse(table, "neighbours", len(targets)), targets, sharding.node_count)
    classes = {name: numbers[array(table, name)] for name in ("candidates", "start_class")}
    table = with_columns(table, classes | {"neighbours": links, "update": np.full(len(nodes), update, np.int32)})
    trace.write(shard, table.drop_columns("neighbours_weights"))
    ends = pa.table({"node": links.indices, "other": nodes.repeat(np.diff(links.indptr))})
    back.write(shard, ends, links.indices // sharding.shard_nodes)


def _assignments(run: UpdateRun, finished: Finished) -> Iterator[pa.Table]:
    old, arrivals = run.earlier.assignments, run.arrivals
    schema = old.schema if "novelty" in old.schema.names else old.schema.append(pa.field("novelty", pa.float64()))
    by_row, numbers = np.argsort(arrivals.rows), np.array(run.earlier.summary.class_numbers)

    def rows_of(nodes: np.ndarray) -> pa.Table:
        own = finished.layout.assignments(run.graph, finished.labels.predictions, nodes)
        classes = finished.labels.predictions.take(nodes, "best", "start_class")
        clusters = {"cluster": numbers[array(classes, "best")], "start_cluster": numbers[array(classes, "start_class")]}
        heirs_of = arrivals.heirs_of[nodes]
        is_heir = (heirs_of >= 0) & ((run.given.rows_of(nodes) < 0) | (heirs_of == arrivals.rows[nodes]))
        inherited = old.take(heirs_of[is_heir])
        source = pc.if_else(
            heirs_of[is_heir] == arrivals.rows[nodes[is_heir]], inherited["source"].cast(pa.string()), "graph"
        )
        inherited = with_columns(inherited, {"id": own["id"].filter(is_heir), "source": source})
        parts = ((with_columns(own, clusters).filter(~is_heir), ~is_heir), (inherited, is_heir))
        return in_order([(conformed(part, schema), np.flatnonzero(places)) for part, places in parts])

    for first, batch in old.batches():
        changed = by_row[slice(*np.searchsorted(arrivals.rows[by_row], [first, first + len(batch)]))]
        kept = np.setdiff1d(np.arange(len(batch)), arrivals.rows[changed] - first)
        yield in_order(
            [(conformed(batch.take(kept), schema), kept), (rows_of(changed), arrivals.rows[changed] - first)]
        )
    added = by_row[~arrivals.is_changed[by_row]]
    yield from (rows_of(added[first : first + _TAKEN_AT_ONCE]) for first in range(0, len(added), _TAKEN_AT_ONCE))


def _evidence(run: UpdateRun, finished: Finished) -> Iterator[pa.Table]:
    """What was said of a text that has changed since is left out."""
    assert finished.evidence is not None
    own = finished.evidence.where(finished.evidence.nodes < len(run.graph))
    numbered = Evidence.of(own.nodes, mapped(own.sets, run.earlier.summary.class_numbers))
    ids_of = partial(_ids, run.graph)
    new = list(evidence_tables(ids_of, replace(numbered, rounds=own.rounds), run.settings.asked_source))
    if (file := run.earlier.folder / EVIDENCE).is_file():
        stale = ids_of(np.flatnonzero(run.arrivals.is_changed) if run.arrivals.changed_count else own.nodes[:0]).cast(
            pa.string()
        )
        for _, batch in ParquetRows([file]).batches():
            is_kept = pc.or_(pc.equal(batch["source"], "given"), run.keeps_earlier_answers)
            yield conformed(batch.filter(pc.and_not(is_kept, pc.is_in(batch["id"], stale))), new[0].schema)
    yield from new


def _ids(graph: Graph, nodes: np.ndarray) -> pa.ChunkedArray:
    return graph.nodes.take(nodes, "id")["id"]
