"""Some rows or some columns of Parquet files that are too long to read whole."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gclr.errors import DamagedFile, first_line
from gclr.io.arrays import grouped
from gclr.io.shards import in_order
from gclr.io.storage import reading
from gclr.settings.locations import Location

_ROWS_PER_BATCH = 2**16


@dataclass(frozen=True)
class ParquetRows:
    """All files but the last have `file_rows` rows."""

    files: Sequence[Location]
    file_rows: int = 2**62

    def __len__(self) -> int:
        with self._opened(len(self.files) - 1) as last:
            return self.file_rows * (len(self.files) - 1) + last.metadata.num_rows

    @cached_property
    def schema(self) -> pa.Schema:
        with self._opened(0) as file:
            return file.schema_arrow.remove_metadata()

    def batches(self, *columns: str) -> Iterator[tuple[int, pa.Table]]:
        """Each with the number of its first row."""
        first = 0
        for number in range(len(self.files)):
            with self._opened(number) as file:
                for batch in file.iter_batches(_ROWS_PER_BATCH, columns=columns or None):
                    yield first, pa.table(batch)
                    first += len(batch)

    def column(self, name: str, dtype: Any = None) -> np.ndarray:
        return np.concatenate([np.asarray(batch[name], dtype) for _, batch in self.batches(name)])

    def rows_with(self, name: str, values: pa.Array) -> np.ndarray:
        """The row that holds each of these values in that column, or -1."""
        distinct = pc.unique(values)
        rows = np.full(len(distinct), -1)
        for first, batch in self.batches(name):
            places = pc.index_in(batch[name].cast(values.type), distinct).fill_null(-1).to_numpy()
            rows[places[places >= 0]] = first + np.flatnonzero(places >= 0)
            if (rows >= 0).all():
                break
        return rows[pc.index_in(values, distinct).to_numpy()]

    def take(self, rows: Sequence[int] | np.ndarray, *columns: str) -> pa.Table:
        """Only the row groups that hold them are read."""
        numbers, rows = np.divmod(np.asarray(rows, np.int64), self.file_rows)
        parts = []
        for number, of_file in grouped(numbers):
            with self._opened(number) as file:
                firsts = np.cumsum([0, *(file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))])
                for group, places in grouped(np.searchsorted(firsts, rows[of_file], "right") - 1):
                    table = file.read_row_group(group, columns or None)
                    parts.append((table.take(rows[of_file[places]] - firsts[group]), of_file[places]))
        return in_order(parts) if parts else self.schema.empty_table().select(columns or self.schema.names)

    @contextmanager
    def _opened(self, number: int) -> Iterator[pq.ParquetFile]:
        try:
            with reading(self.files[number], in_place=False) as source:
                yield pq.ParquetFile(source)
        except (OSError, pa.ArrowInvalid) as error:
            raise DamagedFile(
                f"Cannot read {self.files[number]}: {first_line(error)} To repair it, repeat the run's command."
            ) from error


def write_parquet(sink: Any, tables: Iterable[pa.Table], rows_per_group: int = _ROWS_PER_BATCH) -> None:
    """There must be a first table, if only for its columns."""
    rest = iter(tables)
    first = next(rest)
    with pq.ParquetWriter(sink, first.schema, compression="zstd") as writer:
        writer.write_table(first, rows_per_group)
        for table in rest:
            writer.write_table(table, rows_per_group)
