"""Write a finished run of any command into its folder."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.io.arrays import array
from gclr.io.caches import content_key
from gclr.io.graph import Graph
from gclr.io.node_files import TRACE_ROWS_PER_GROUP, VECTORS, NodeFiles
from gclr.io.parquet_rows import write_parquet
from gclr.io.shards import Shards, write_arrow
from gclr.io.storage import remove_folder
from gclr.llm.transcript import TRANSCRIPT
from gclr.pipeline.base_run import BaseRun, Finished
from gclr.report.atlas import Nodes
from gclr.report.breakdown import Breakdown
from gclr.report.page import run_page
from gclr.run.evidence_file import EVIDENCE, evidence_tables
from gclr.run.folder import ASSIGNMENTS, CODEBOOK, HISTORY, REPORT, SUMMARY, TRACE, Content, RunFolder, json_bytes
from gclr.run.saved_model import MODEL, Space, model_bytes
from gclr.run.summary import ShardSummary, Summary
from gclr.settings.locations import absolute
from gclr.stages.executor import Needs
from gclr.stages.views import SAMPLE_NODES
from gclr.stages.write import WriteNodeFiles, in_input_order, tables_in
from gclr.views.keywords import KEYWORD_CHARACTERS, keyword_source

MOST_NODES_IN_SINGLE_FILES = 2**16


def file_names(run: BaseRun[Any], with_report: bool) -> tuple[str, ...]:
    is_small = run.row_count <= MOST_NODES_IN_SINGLE_FILES
    return (
        ASSIGNMENTS,
        CODEBOOK,
        *[REPORT] * with_report,
        MODEL,
        *[TRACE, VECTORS] * is_small,
        *run.own_files,
        TRANSCRIPT,
    )


def write_run(run: BaseRun[Any], finished: Finished, folder: RunFolder, with_report: bool) -> Summary:
    graph, views, labels, summary = run.graph, run.views.shards, finished.labels, finished.summary
    is_small, stages = len(graph) <= MOST_NODES_IN_SINGLE_FILES, labels.stages
    with run.progress.stage("write the results"):
        place = stages.folder / "nodes" if is_small else absolute(folder.begin_node_folder(content_key(stages.inside)))
        nodes = NodeFiles.at(place, graph.sharding, stages.machine)
        beside = replace(stages, root=place, inside=())
        write = WriteNodeFiles(views, labels.predictions, finished.layout, nodes)
        beside.run("write the nodes", write, graph.sharding, Needs([stages.root]))
        layout = replace(finished.layout, parents=summary.codebook.top_level)
        named = stages.within(content_key(layout.names, layout.parents)[:16])
        ordered = in_input_order(named, graph, partial(layout.assignments, graph, labels.predictions))

    reading = (run.bench.boilerplate, run.bench.viewing.minority(run.settings), finished.empty_class)
    space = Space(views.featuriser, None, None, {}, views.viewer, views.wording, finished.model, *reading)
    files: dict[str, Content] = {
        ASSIGNMENTS: lambda file: write_parquet(file, tables_in(ordered)),
        CODEBOOK: summary.codebook.to_yaml().encode(),
        TRANSCRIPT: run.transcript(),
    }
    if is_small:
        files[VECTORS] = lambda file: write_arrow(file, pa.concat_tables(tables_in(nodes.vectors)))
        trace = (batch for _, batch in nodes.trace.batches())
        files[TRACE] = lambda file: write_parquet(file, trace, TRACE_ROWS_PER_GROUP)
    else:
        summary.shards = ShardSummary(folder=place.name, shard_nodes=graph.sharding.shard_nodes)
    files[MODEL] = model_bytes(finished.tensors, getattr(run.settings, "method", run.command), space)
    if (evidence := finished.evidence) is not None:
        tables = evidence_tables(
            lambda some: stages.gather(partial(_ids, graph), some, graph.sharding)["id"],
            evidence,
            run.settings.asked_source,
        )
        files[EVIDENCE] = lambda file: write_parquet(file, tables)
    if finished.history is not None:
        files[HISTORY] = json_bytes(finished.history)
    if with_report:
        with run.progress.stage("draw the report"):
            files[REPORT] = run_page(summary, _shown(run, finished), finished.history or ())
    summary.timings = run.progress.timings()
    summary.stages = {name: asdict(cost) for name, cost in stages.costs.items()}
    with run.progress.stage("write the results"):
        folder.write(files | {SUMMARY: json_bytes(summary.as_dict())}, run.progress)
        remove_folder(place / "marks")
        folder.keep_node_files([] if is_small else [*nodes.trace.files, *map(nodes.vectors.file, graph.sharding)])
    return summary


def _shown(run: BaseRun[Any], finished: Finished) -> Nodes:
    counts = finished.labels.counts
    rows_of = partial(_quotable, run.graph, finished.labels.predictions)
    rows = finished.labels.stages.gather(rows_of, counts.shown["node"].to_numpy(), run.graph.sharding)
    classes, confidence, earlier = (counts.shown[name].to_numpy() for name in ("class", "confidence", "start"))
    moves = None if finished.history is not None else counts.moves
    points = array(rows, "points").astype("f4")
    ids, texts, read = (rows[name].to_pylist() for name in ("id", "text", "read"))
    return Nodes(
        ids, texts, read, classes, confidence, points, earlier, counts.between, moves, _broken_down(run.graph, finished)
    )


def _broken_down(graph: Graph, finished: Finished) -> Breakdown:
    rows = finished.labels.predictions.take(nodes := graph.first(SAMPLE_NODES))
    sets = array(rows, "labels") if "labels" in rows.column_names else array(rows, "groups")[:, :1]
    return Breakdown(graph.nodes.take(nodes, "by")["by"].to_pandas(), sets)


def _ids(graph: Graph, nodes: np.ndarray) -> pa.Table:
    return graph.nodes.take(nodes, "id")


def _quotable(graph: Graph, predictions: Shards, nodes: np.ndarray) -> pa.Table:
    own = graph.nodes.take(nodes, "id", "text")
    opening = pc.utf8_slice_codeunits(own["text"], 0, KEYWORD_CHARACTERS)
    read = pa.array(map(keyword_source, graph.texts(nodes)), pa.string())
    return pa.table(
        {"id": own["id"], "text": opening, "read": read, "points": predictions.take(nodes, "points")["points"]}
    )
