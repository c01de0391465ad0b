"""From the user's tables to a `Graph`. The driver sees what the tasks report, and no row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from uuid import uuid4

import numpy as np

from gclr.errors import GclrError
from gclr.io.caches import content_key
from gclr.io.exchange import Exchange
from gclr.io.graph import EdgeCounts, Graph
from gclr.io.readers.graph_tables import EMBEDDING_PROBLEM, GraphTables
from gclr.io.readers.labels import meant_labels
from gclr.io.readers.links import EDGES
from gclr.io.readers.pieces import Piece
from gclr.io.readers.reading import Reading
from gclr.io.shards import Sharding, Shards
from gclr.settings import BLOCK_NODES, NO_COLUMN
from gclr.stages.link import (
    FROM_NODES,
    HUBS_OF_NODES,
    LINK_ENDS,
    MEMBERS,
    FindSources,
    FindTargets,
    JoinMembers,
    SplitLists,
    WriteLinks,
)
from gclr.stages.number import ID_INDEX, PARTITIONS_PER_TASK, SpreadCopies, WriteNodes
from gclr.stages.runner import Stages
from gclr.stages.scan import SCANNED_NODES, Report, SendEdges, SendNodes, scan

SHARD_NODES = 2**16
_SHARD_BYTES, _SHARD_EDGES = 2**28, 2**21
_EDGES_PER_NODE = 10  # that take as much work as it


@dataclass(frozen=True)
class Outsiders:
    """The nodes of a stored run, which edges may name too."""

    count: int
    key: str  # tells them from any others
    # Takes the stages, the index of ids to add them to, and the number of the first.
    index: Callable[[Stages, Exchange, int], object]
    share_ends: Callable[[Stages, Exchange, int], object]  # likewise, adds them to the members of their hubs


def likely_size(tables: GraphTables) -> int:
    """In nodes, before any has been read."""
    return max(tables.nodes.likely_rows, tables.edges.likely_rows // _EDGES_PER_NODE)


def source_key(pieces: Iterable[Piece], *choices: object) -> str:
    """Whether another job has read the same, by the files' names, sizes and times. A table in memory has none."""
    files = [
        (uuid4().hex if each.is_in_memory else str(each.source), each.byte_count, each.changed, str(each.members))
        for each in pieces
    ]
    return content_key(files, metadata.version("duckdb"), *choices)[:16]  # its hash of an id may change


def read_graph(
    stages: Stages, tables: GraphTables, reading: Reading, outsiders: Outsiders | None = None
) -> tuple[Graph, Exchange]:
    """Also returns the index of its ids."""
    wanted = tables.chosen.shard_nodes or SHARD_NODES
    byte_count, other_count = sum(piece.byte_count for piece in tables.pieces), outsiders.count if outsiders else 0
    tasks = 1 + max(
        (tables.nodes.likely_rows + other_count) // wanted,
        tables.edges.likely_rows // _SHARD_EDGES,
        byte_count // _SHARD_BYTES,
    )
    by_content, by_key = (stages.exchange(n, PARTITIONS_PER_TASK * tasks, SCANNED_NODES) for n in ("scanned", "keyed"))
    by_source, lists = (stages.exchange(name, tasks, EDGES) for name in ("by-source", "lists"))
    of_nodes = scan(stages, tables.nodes, SendNodes(tables.nodes.columns, by_content, by_source, lists), reading)
    node_count, width = _checked(of_nodes, 1 if outsiders else 2, reading)
    of_edges = scan(stages, tables.edges, SendEdges(tables.edges.columns, by_source), reading)

    size = max(_total(of_nodes, "bytes") / _SHARD_BYTES, _total(of_edges, "scanned") / _SHARD_EDGES, 1e-9)
    fitting = int(np.clip(node_count / size, BLOCK_NODES, SHARD_NODES)) // BLOCK_NODES * BLOCK_NODES
    sharding = Sharding(node_count, tables.chosen.shard_nodes or fitting)
    nodes, by_id = stages.shards("nodes", sharding), stages.exchange("by-id", tasks, ID_INDEX)
    first_rows = np.cumsum([0, *(report["rows"] for report in of_nodes)])
    spread = SpreadCopies(by_content.filled(), by_key, first_rows)
    sizes = stages.run("spread copies", spread, range(0, by_content.partition_count, PARTITIONS_PER_TASK))
    stages.drop(by_content)
    labels, splits = (
        sum((Counter(report[name]) for report in of_nodes), Counter[str]()) for name in ("label", "split")
    )
    label_names, label_places = names_and_places(meant_labels(labels, "nodes", reading))
    split_names, split_places = names_and_places({each: each for each in splits})
    places = {"label": label_places, "split": split_places}
    numbered = stages.run(
        "number the nodes", WriteNodes(by_key.filled(), np.sum(sizes, 0).cumsum(), places, nodes, by_id), sharding
    )
    stages.drop(by_key)
    if outsiders:
        outsiders.index(stages, by_id, node_count)

    by_id, links = by_id.filled(), stages.shards("links", sharding)
    if any(report["has_links"] for report in of_nodes):
        stages.run("split lists of links", SplitLists(by_id, lists.filled(), by_source), range(tasks))
    is_weighted = tables.chosen.weight_column != NO_COLUMN
    counts, linked, known = _link(stages, by_id, by_source.filled(), links, outsiders, is_weighted)
    stages.drop(lists)
    if counts.unknown_id and not known:
        edge = next(edge for report in (*of_edges, *of_nodes) for edge in report["first_edges"])
        first_id = next((each for report in of_nodes for each in report["first_id"]), None)
        raise GclrError(
            f"No edge joins two node ids: the first edge is {edge['src']!r} to {edge['dst']!r}, "
            f"and the first node id is {first_id!r}."
        )
    digest = content_key([_total(each, "digest") % 2**64 for each in (numbered, linked)], label_names, split_names)
    mean_weight = float(np.float32(_total(linked, "weight") / max(_total(linked, "ends"), 1))) or 1.0
    facts = (label_names, split_names, width, tables.id_dtype, other_count)
    return Graph(nodes, links, digest, counts, mean_weight, *facts), by_id


def names_and_places(meant: dict[str, str | None]) -> tuple[list[str], dict[str, int]]:
    """The distinct names in order, and the place among them of each as it is written."""
    names = sorted(set(filter(None, meant.values())))
    places = {name: place for place, name in enumerate(names)}
    return names, {written: places[name] for written, name in meant.items() if name}


def _link(
    stages: Stages, by_id: Exchange, by_source: Exchange, links: Shards, outsiders: Outsiders | None, is_weighted: bool
) -> tuple[EdgeCounts, list[Report], int]:
    """Also returns the reports of the shards, and how many edges were of any use."""
    partitions, sharding = range(by_id.partition_count), links.sharding
    by_target = stages.exchange("by-target", len(partitions), FROM_NODES)
    by_shard = stages.exchange("by-shard", len(sharding), LINK_ENDS)
    by_hub = stages.exchange("by-hub", len(partitions), MEMBERS)
    by_member = stages.exchange("by-member", len(sharding), HUBS_OF_NODES)
    sources = stages.run("find sources", FindSources(by_id, by_source, by_target, sharding.node_count), partitions)
    if repeated := _total(sources, "repeated_ids"):
        example = min(report["such_as"] for report in sources if report["repeated_ids"])
        raise GclrError(f"The nodes table has duplicate ids ({repeated:,}), such as {example!r}.")
    stages.drop(by_source)
    targets = stages.run("find targets", FindTargets(by_id, by_target.filled(), by_shard, by_hub, sharding), partitions)
    stages.drop(by_target)
    joined: list[Report] = []
    if _total(targets, "members"):
        if outsiders:
            outsiders.share_ends(stages, by_hub, sharding.node_count)
        join = JoinMembers(by_hub.filled(), by_shard, by_member, sharding)
        joined = stages.run("link through shared ends", join, partitions)
    stages.drop(by_hub)
    heaviest = max(report["heaviest"] for report in sources) if is_weighted else None
    write = WriteLinks(by_shard.filled(), by_member.filled(), links, outsiders.count if outsiders else 0, heaviest)
    linked = stages.run("merge links", write, sharding)
    stages.drop(by_shard, by_member)
    known, weighty, distinct, used = (_total(targets, name) for name in ("known", "weighty", "distinct", "used"))
    kept = _total(linked, "ends_of_pairs") // 2
    unknown = _total(sources, "edges") - known - _total(joined, "without_row")
    repeated = 0 if _total(joined, "made") else used - kept  # among derived links, repeats cannot be told
    counts = EdgeCounts(kept, unknown, weighty - distinct, repeated, known - weighty, _total(joined, "joining"))
    return counts, linked, known + (_total(targets, "members") if outsiders else counts.shared_ends)


def _checked(reports: Sequence[Report], fewest: int, reading: Reading) -> tuple[int, int]:
    """The number of nodes, and the width of their embeddings."""
    numbered, widths = ({each for report in reports for each in report[name]} for name in ("numbered", "widths"))
    if not numbered:
        raise GclrError("The nodes table is empty.")
    if True in numbered:
        if (has_links := any(report["has_links"] for report in reports)) or False in numbered:
            need = "its links need" if has_links else "some of its files have"
            raise GclrError(f"The nodes table lacks a column 'id', which {need}. Name yours with --id-column.")
        reading.assumed(
            "The rows have no ids, so they are numbered from 0. To use a column of yours, give --id-column."
        )
    count = 0
    for report in reports:
        if report["blank_id"] is not None and True not in numbered:
            raise GclrError(f"Row {count + report['blank_id'] + 1} of the nodes table has no id.")
        count += report["rows"]
    if count < fewest:
        raise GclrError(f"The nodes table has {count} rows; gclr needs {fewest} or more.")
    if len(widths) > 1:
        raise GclrError(f"{EMBEDDING_PROBLEM}.")
    return count, max(widths, default=0)


def _total(reports: Iterable[Report], name: str) -> int:
    return sum(report[name] for report in reports)
