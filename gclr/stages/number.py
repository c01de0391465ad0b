"""Give every node its number, and write the shards of nodes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.io.arrays import array, with_columns
from gclr.io.exchange import Exchange
from gclr.io.readers.graph_tables import long_hashes
from gclr.io.readers.labels import places_among
from gclr.io.shards import Shards
from gclr.stages.scan import Report, send_by_id, send_by_key

ID_INDEX = pa.schema({"id": pa.large_string(), "node": pa.int32(), "is_blank": pa.bool_()})
PARTITIONS_PER_TASK = 4  # a shard reads whole partitions, so they should be smaller than it


def mixed(*columns: np.ndarray) -> np.ndarray:
    """A hash of each row of whole numbers, by the finaliser of SplitMix64."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state


@dataclass(frozen=True)
class SpreadCopies:
    """Copies of a text get keys of their own. Side by side, a thousand of them could fill a sample."""

    by_content: Exchange
    by_key: Exchange
    first_rows: np.ndarray  # of each piece

    def __call__(self, first: int) -> np.ndarray:
        table = self.by_content.read(first, min(first + PARTITIONS_PER_TASK, self.by_content.partition_count) - 1)
        rows = array(table, "row") + self.first_rows[array(table, "piece")]
        table = with_columns(
            table, {"row": rows, "id": pc.coalesce(table["id"], pa.array(rows).cast(pa.large_string()))}
        )
        order = pc.sort_indices(table, [(name, "ascending") for name in ("key", "id")]).to_numpy()
        in_order, keys = array(table, "key")[order], np.empty(len(table), np.uint64)
        earlier_copies = np.arange(len(table)) - np.searchsorted(in_order, in_order)
        keys[order] = np.where(earlier_copies, mixed(in_order, earlier_copies), in_order)
        return send_by_key(self.by_key, first, with_columns(table, {"key": keys}))


@dataclass(frozen=True)
class WriteNodes:
    by_key: Exchange
    ends: np.ndarray  # the nodes up to the end of each partition
    places: Mapping[str, Mapping[str, int]]  # of the labels and of the splits, as written, among their names
    nodes: Shards
    by_id: Exchange

    def __call__(self, shard: int) -> Report:
        nodes = self.nodes.sharding.nodes(shard)
        first, last = np.searchsorted(self.ends, [nodes[0], nodes[-1]], "right").tolist() if len(nodes) else (0, 0)
        table = self.by_key.read(first, last)
        order = pc.sort_indices(table, [("key", "ascending"), ("id", "ascending")])
        table = table.take(order.take(nodes - (self.ends[first - 1] if first else 0)))
        columns = {name: table[name] for name in ("id", "text", "has_text", "text_hash", "content", "by")}
        columns |= {"row": array(table, "row").astype(np.int32)}
        columns |= {name: places_among(table[name], places) for name, places in self.places.items()}
        if len(table) and not table["embedding"].null_count:
            columns["embedding"] = pc.list_flatten(table["embedding"]).to_numpy().reshape(len(table), -1)
        self.nodes.write(shard, columns)
        is_blank = ~array(table, "has_text") & ("embedding" not in columns)
        send_by_id(self.by_id, shard, pa.table({"id": table["id"], "node": nodes, "is_blank": is_blank}), "id")
        facts = [np.asarray(columns[name]) for name in ("row", "content", "label", "split")]
        named = pc.binary_join_element_wise(table["id"], table["by"].fill_null(""), pa.scalar("\0", pa.large_string()))
        return {"digest": mixed(long_hashes(named.cast(pa.large_binary()).to_pylist()), *facts).sum()}
