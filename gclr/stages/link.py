"""From edges between ids to the shards of links: a join for each end, in partitions by id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.io.arrays import array
from gclr.io.exchange import Exchange
from gclr.io.readers.columns import rows_of
from gclr.io.readers.links import split_lists
from gclr.io.shards import Shards
from gclr.stages.number import mixed
from gclr.stages.scan import Report, send_by_id

FROM_NODES = pa.schema({"node": pa.int32(), "dst": pa.large_string(), "weight": pa.float32()})
LINK_ENDS = pa.schema({"node": pa.int32(), "other": pa.int32(), "weight": pa.float32()})  # negative if it came in


def nodes_of(ids: pa.ChunkedArray, index: pa.Table) -> np.ndarray:
    """-1 for an id that is not in the index. Of several nodes that fit, it is the first."""
    index = index.sort_by("node")
    return np.append(array(index, "node"), -1)[rows_of(ids, index["id"].combine_chunks()).to_numpy()]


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
        nodes = nodes_of(edges["src"], index) if len(edges) else np.array([], int)
        send_by_id(self.by_target, partition, edges.append_column("node", pa.array(nodes)).filter(nodes >= 0), "dst")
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
    links: Shards

    def __call__(self, partition: int) -> Report:
        edges, sharding = self.by_target.read(partition), self.links.sharding
        sources, weights = array(edges, "node"), array(edges, "weight")
        targets = nodes_of(edges["dst"], self.by_id.read(partition)) if len(edges) else sources
        is_weighty = (targets >= 0) & (weights > 0)
        used = is_weighty & (sources != targets)
        ends = [np.concatenate([one[used], other[used]]) for one, other in ((sources, targets), (targets, sources))]
        table = pa.table([*ends, np.concatenate([weights[used], -weights[used]])], names=LINK_ENDS.names)
        is_own = ends[0] < sharding.node_count
        self.by_shard.write(partition, table.filter(is_own), ends[0][is_own] // sharding.shard_nodes)
        used_here = used & (np.minimum(sources, targets) < sharding.node_count)
        counts = {"known": targets >= 0, "weighty": is_weighty, "distinct": used, "used": used_here}
        return {name: each.sum() for name, each in counts.items()}


@dataclass(frozen=True)
class WriteLinks:
    """Repeats add up, but the two directions do not: many tables list each link once from each end."""

    by_shard: Exchange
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
        self.links.write(shard, {"neighbours": links})
        digest = mixed(nodes.repeat(np.diff(links.indptr)) << 32 | links.indices, links.data.view(np.uint32)).sum()
        ends_of_pairs = links.nnz + (links.indices >= count).sum()
        return {
            "ends": links.nnz,
            "ends_of_pairs": ends_of_pairs,
            "weight": links.data.sum(dtype=float),
            "digest": digest,
        }
