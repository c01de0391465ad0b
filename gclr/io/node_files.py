"""What a run keeps of each node, in the order of their numbers."""

from dataclasses import dataclass

from gclr.io.parquet_rows import ParquetRows
from gclr.io.scratch import MachineFiles
from gclr.io.shards import Sharding, Shards
from gclr.settings.locations import Location

VECTORS = "vectors.arrow"
OPENING_CHARACTERS = 400
TRACE_ROWS_PER_GROUP = 4096


@dataclass(frozen=True)
class NodeFiles:
    trace: ParquetRows
    vectors: Shards  # `points`, and what the views are made of

    @classmethod
    def at(cls, folder: Location, sharding: Sharding, machine: MachineFiles) -> "NodeFiles":
        trace = ParquetRows([folder / "trace" / f"{shard:05d}.parquet" for shard in sharding], sharding.shard_nodes)
        return cls(trace, Shards(folder / "vectors", sharding, machine))


class SingleShard(Shards):
    """The vectors of a small run, beside its other files."""

    def file(self, shard: int) -> Location:
        return self.folder / VECTORS
