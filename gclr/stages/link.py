"""From edges between ids to the shards of links: a join for each end, in partitions by id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.io.arrays import array
from gclr.io.exchange import Exchange
from gclr.io.readers.columns import MISSING, rows_of
from gclr.io.readers.graph_tables import long_hashes
from gclr.io.readers.links import split_lists
from gclr.io.shards import Sharding, Shards
from gclr.settings.method import METHOD
from gclr.stages.number import mixed
from gclr.stages.scan import Report, send_by_id

# A hub is an id without a text, such as an author's. It is known by a hash, and 0 is none.
FROM_NODES = pa.schema({"node": pa.int32(), "hub": pa.uint64(), "dst": pa.large_string(), "weight": pa.float32()})
MEMBERS = pa.schema({"hub": pa.uint64(), "node": pa.int32(), "weight": pa.float32(), "has_row": pa.bool_()})
HUBS_OF_NODES = pa.schema({"node": pa.int32(), "hub": pa.uint64()})
LINK_ENDS = pa.schema({"node": pa.int32(), "other": pa.int32(), "weight": pa.float32()})  # negative if it came in
_RING_STEPS = 4


def nodes_of(ids: pa.ChunkedArray, index: pa.Table) -> np.ndarray:
    """-1 for an id that is not in the index. Of several nodes that fit, it is the first."""
    index = index.sort_by("node")
    return np.append(array(index, "node"), -1)[rows_of(ids, index["id"].combine_chunks()).to_numpy()]


def nodes_and_hubs(ids: pa.ChunkedArray, index: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    nodes, hubs = nodes_of(ids, index) if len(ids) else np.array([], int), np.zeros(len(ids), np.uint64)
    is_blank = np.isin(nodes, array(index, "node")[array(index, "is_blank")])
    hubs[is_blank] = mixed(nodes[is_blank])
    if len(rows := np.flatnonzero(nodes < 0)):
        names = pc.dictionary_encode(pc.utf8_trim_whitespace(ids.take(rows).fill_null("")).combine_chunks())
        is_missing = pc.is_in(pc.utf8_lower(names.dictionary), pa.array(["", *MISSING])).to_numpy(zero_copy_only=False)
        hashes = long_hashes(names.dictionary.cast(pa.large_binary()).to_pylist()) * ~is_missing
        hubs[rows] = hashes[names.indices.to_numpy()]
    return nodes, hubs


@dataclass(frozen=True)
class SplitLists:
    by_id: Exchange
    lists: Exchange
    by_source: Exchange

    def __call__(self, partition: int) -> None:
        edges = split_lists(self.lists.read(partition), self.by_id.read(partition)["id"])
        send_by_id(self.by_source, f"split-{partition}", edges, "src")


@dataclass(frozen=True)
class FindSources:
    """It has all nodes of the same id before it, and so checks for those too."""

    by_id: Exchange
    by_source: Exchange
    by_target: Exchange
    node_count: int

    def __call__(self, partition: int) -> Report:
        index, edges = self.by_id.read(partition), self.by_source.read(partition)
        counts = index["id"].filter(pc.less(index["node"], self.node_count)).value_counts()
        repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        nodes, hubs = nodes_and_hubs(edges["src"], index)
        found = edges.append_column("node", pa.array(nodes)).append_column("hub", pa.array(hubs))
        send_by_id(self.by_target, partition, found.drop_null(), "dst")
        heaviest = pc.max(edges["weight"]).as_py() or 0
        return {
            "edges": len(edges),
            "heaviest": heaviest,
            "repeated_ids": len(repeated),
            "such_as": pc.min(repeated).as_py(),
        }


@dataclass(frozen=True)
class FindTargets:
    by_id: Exchange
    by_target: Exchange
    by_shard: Exchange
    by_hub: Exchange
    sharding: Sharding

    def __call__(self, partition: int) -> Report:
        edges = self.by_target.read(partition)
        sources, source_hubs, weights = (array(edges, name) for name in ("node", "hub", "weight"))
        targets, target_hubs = nodes_and_hubs(edges["dst"], self.by_id.read(partition))
        is_known = (sources >= 0) & (targets >= 0)
        used = (is_weighty := is_known & (weights > 0)) & (sources != targets)
        _send_links(self.by_shard, partition, self.sharding, sources[used], targets[used], weights[used])
        members = [source_hubs | target_hubs, np.where(source_hubs != 0, targets, sources), weights, is_known]
        is_member = ((source_hubs == 0) != (target_hubs == 0)) & (members[1] >= 0) & (weights > 0)
        send_members(self.by_hub, partition, pa.table(members, MEMBERS.names).filter(is_member))
        used_here = used & (np.minimum(sources, targets) < self.sharding.node_count)
        counts = {"known": is_known, "weighty": is_weighty, "distinct": used, "used": used_here, "members": is_member}
        return {name: each.sum() for name, each in counts.items()}


@dataclass(frozen=True)
class JoinMembers:
    """The documents of a hub are linked in a ring, each to the next few, so that a large hub makes few links."""

    by_hub: Exchange
    by_shard: Exchange
    by_member: Exchange
    sharding: Sharding

    def __call__(self, partition: int) -> Report:
        edges = self.by_hub.read(partition)
        is_own = array(edges, "node") < self.sharding.node_count
        rowless = edges.filter(is_own & ~array(edges, "has_row"))
        self.by_member.write(partition, rowless, array(rowless, "node") // self.sharding.shard_nodes)
        rows = edges.group_by(["hub", "node"]).aggregate([("weight", "max")])
        hubs, nodes, weights = (array(rows, name) for name in ("hub", "node", "weight_max"))
        order = np.lexsort((mixed(hubs, nodes), hubs))  # each ring in an order of its own
        hubs, nodes, weights = hubs[order], nodes[order], weights[order]
        distinct, firsts, hub_of, sizes = np.unique(hubs, return_index=True, return_inverse=True, return_counts=True)
        first, size, places = firsts[hub_of], sizes[hub_of], np.arange(len(hubs))
        # Sharing what many share says less (Adamic and Adar, 2003).
        shares = METHOD.shared_end_weight / np.log2(size + 1) / np.minimum(size - 1, 2 * _RING_STEPS).clip(1)
        links = []
        for step in range(1, _RING_STEPS + 1):
            own = places[2 * step + (places - first >= step) <= size]  # no pair is taken twice
            other = first[own] + (own - first[own] + step) % size[own]
            links.append((nodes[own], nodes[other], shares[own] * np.minimum(weights[own], weights[other])))
        _send_links(self.by_shard, f"hubs-{partition}", self.sharding, *map(np.concatenate, zip(*links, strict=True)))
        joins = np.isin(array(edges, "hub"), distinct[sizes > 1]) & is_own
        made = sum(len(each[0]) for each in links)
        return {"joining": joins.sum(), "without_row": (joins & ~array(edges, "has_row")).sum(), "made": made}


def send_members(by_hub: Exchange, name: object, members: pa.Table) -> None:
    by_hub.write(name, members, (array(members, "hub") % np.uint64(by_hub.partition_count)).astype(int))


def _send_links(
    by_shard: Exchange, name: object, sharding: Sharding, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> None:
    ends = [np.concatenate(pair) for pair in ((sources, targets), (targets, sources), (weights, -weights))]
    is_own = ends[0] < sharding.node_count
    by_shard.write(name, pa.table(ends, names=LINK_ENDS.names).filter(is_own), ends[0][is_own] // sharding.shard_nodes)


@dataclass(frozen=True)
class WriteLinks:
    """Repeats add up, but the two directions do not: many tables list each link once from each end."""

    by_shard: Exchange
    by_member: Exchange
    links: Shards
    outsiders: int
    heaviest: float | None  # None to give every link the same weight

    def __call__(self, shard: int) -> Report:
        ends, nodes, count = self.by_shard.read(shard), self.links.sharding.nodes(shard), self.links.sharding.node_count
        rows, others = array(ends, "node") - shard * self.links.sharding.shard_nodes, array(ends, "other")
        weights = array(ends, "weight").astype(np.float64) / (self.heaviest or 1)
        outgoing, incoming = (
            sp.csr_array((abs(weights[side]), (rows[side], others[side])), (len(nodes), count + self.outsiders))
            for side in (weights > 0, weights < 0)
        )
        links = sp.csr_array(outgoing.maximum(incoming), dtype=np.float32)
        links.sort_indices()
        if self.heaviest is None:
            links.data[:] = 1
        members = self.by_member.read(shard).sort_by([("node", "ascending"), ("hub", "ascending")])
        starts = np.append(np.searchsorted(array(members, "node"), nodes), len(members))
        hubs = pa.LargeListArray.from_arrays(starts, array(members, "hub"))
        self.links.write(shard, {"neighbours": links, "hubs": hubs})
        digest = mixed(nodes.repeat(np.diff(links.indptr)) << 32 | links.indices, links.data.view(np.uint32)).sum()
        ends_of_pairs = links.nnz + (links.indices >= count).sum()
        return {
            "ends": links.nnz,
            "ends_of_pairs": ends_of_pairs,
            "weight": links.data.sum(dtype=float),
            "digest": digest,
        }
