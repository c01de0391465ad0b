"""A table with a row for each node, cut into files of equal length: Arrow's format, which is read in place."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gclr.errors import DamagedFile, first_line
from gclr.io.arrays import array, grouped, table_of
from gclr.io.caches import content_key
from gclr.io.scratch import MachineFiles
from gclr.io.storage import copy_file, reading, writing
from gclr.settings import BLOCK_NODES
from gclr.settings.locations import Location


@dataclass(frozen=True)
class Sharding:
    node_count: int
    shard_nodes: int

    def __len__(self) -> int:
        return max(1, -(-self.node_count // self.shard_nodes))

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def nodes(self, shard: int) -> np.ndarray:
        return np.arange(shard * self.shard_nodes, min((shard + 1) * self.shard_nodes, self.node_count))


def node_blocks(count: int) -> list[slice]:
    """Matrix products round by their shape. Every shard starts with a block, so no result depends on the shards."""
    return [slice(first, min(first + BLOCK_NODES, count)) for first in range(0, max(count, 1), BLOCK_NODES)]


@dataclass(frozen=True)
class Shards:
    folder: Location
    sharding: Sharding
    machine: MachineFiles
    opened: dict[int, pa.Table] | None = field(default=None, compare=False)  # for very many small look-ups

    def file(self, shard: int) -> Location:
        return self.folder / f"{shard:05d}.arrow"

    def write(self, shard: int, columns: Mapping[str, Any] | pa.Table) -> None:
        with writing(self.file(shard)) as sink:
            write_arrow(sink, columns if isinstance(columns, pa.Table) else table_of(columns))

    def read(self, shard: int, *columns: str) -> pa.Table:
        """These columns, or all."""
        with arrow_file(self.file(shard), columns) as file:
            return file.read_all().select(columns or file.schema.names)

    def names(self) -> list[str]:
        with arrow_file(self.file(0)) as file:
            return file.schema.names

    def take(self, nodes: np.ndarray, *columns: str) -> pa.Table:
        """Any rows, in the order asked for. From a bucket, each machine fetches a shard once."""
        return self._rows(nodes, lambda shard: (table := self._in_place(shard)).select(columns or table.column_names))

    def fetch(self, nodes: np.ndarray, *columns: str) -> pa.Table:
        """As `take`, for a single use: only these columns are fetched, and they are not kept."""
        return self._rows(nodes, lambda shard: self.read(shard, *columns))

    def whole(self, column: str) -> np.ndarray:
        """The rows of all shards as one array, which each machine keeps on its disk until another is asked for."""

        def write(file: Path) -> None:
            with file.open("wb") as sink:
                for shard in self.sharding:
                    part = array(self.read(shard, column), column)
                    if shard == 0:
                        shape = (self.sharding.node_count, *part.shape[1:])
                        header = np.lib.format.header_data_from_array_1_0(part) | {"shape": shape}
                        np.lib.format.write_array_header_1_0(sink, header)
                    sink.write(part.data)

        return _mapped(self.machine.made(f"whole-{content_key(str(self.folder), column)}", write, replaces="whole-*"))

    def _rows(self, nodes: np.ndarray, table_of_shard: Callable[[int], pa.Table]) -> pa.Table:
        shards, rows = np.divmod(np.asarray(nodes, np.int64), self.sharding.shard_nodes)
        groups = grouped(shards) or [(0, rows)]
        return in_order([(table_of_shard(shard).take(rows[places]), places) for shard, places in groups])

    def _in_place(self, shard: int) -> pa.Table:
        if self.opened is not None and shard in self.opened:
            return self.opened[shard]
        if not isinstance(file := self.file(shard), Path):
            file = self.machine.made(content_key(str(file)), functools.partial(copy_file, file))
        with arrow_file(file) as opened:
            table = opened.read_all()
        if self.opened is not None:
            self.opened[shard] = table
        return table


def write_arrow(sink: Any, table: pa.Table) -> None:
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def in_order(parts: Sequence[tuple[pa.Table, np.ndarray]]) -> pa.Table:
    """One table from several, each with the places of its rows."""
    table, places = pa.concat_tables(part for part, _ in parts), np.concatenate([each for _, each in parts])
    return table if (np.diff(places) > 0).all() else table.take(np.argsort(places))


@contextmanager
def arrow_file(location: Location, columns: Sequence[str] = ()) -> Iterator[pa.ipc.RecordBatchFileReader]:
    """From a bucket, only these `columns` are fetched."""
    try:
        with reading(location) as source:
            file = pa.ipc.open_file(source)
            if columns and not isinstance(location, Path):
                fields = list(map(file.schema.get_field_index, columns))
                file = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields))
            yield file
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise DamagedFile(f"Cannot read {location}: {first_line(error)}. Repeat the run's command.") from error


@functools.lru_cache(maxsize=1)
def _mapped(file: Path) -> np.ndarray:
    """Kept from task to task, since mapping its pages costs more than reading them."""
    return np.load(file, mmap_mode="c")


def forget_wholes() -> None:
    _mapped.cache_clear()
