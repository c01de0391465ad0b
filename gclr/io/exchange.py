"""Rows on their way from the tasks of one stage to those of the next. Unlike a shuffle in memory, it outlasts both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gclr.io.shards import arrow_file
from gclr.io.storage import files_in, for_each, writing
from gclr.settings.locations import Location


@dataclass(frozen=True)
class Exchange:
    """Each writer leaves files that have a record batch for each partition."""

    folder: Location
    partition_count: int
    schema: pa.Schema
    files: Sequence[Location] = ()

    def write(self, name: object, table: pa.Table, partitions: np.ndarray) -> np.ndarray:
        """Returns the rows of each partition. A task that is repeated must give the same names."""
        sizes = np.bincount(partitions, minlength=self.partition_count)
        if len(table):
            order = np.argsort(partitions.astype(np.min_scalar_type(self.partition_count)), kind="stable")
            (rows,) = table.select(self.schema.names).cast(self.schema).take(order).combine_chunks().to_batches()
            none = rows.take(order[:0])  # an empty slice would be written with all of its offsets
            with writing(self.folder / f"{name}.arrow") as sink, pa.ipc.new_file(sink, self.schema) as writer:
                for end, size in zip(sizes.cumsum(), sizes, strict=True):
                    writer.write_batch(rows.slice(end - size, size) if size else none)
        return sizes

    def filled(self) -> "Exchange":
        """For its readers, once all writers have finished."""
        return replace(self, files=files_in(self.folder, ".arrow"))

    def read(self, first: int, last: int | None = None) -> pa.Table:
        """One partition, or those from `first` to `last`."""

        def batches(file: Location) -> list[pa.RecordBatch]:
            with arrow_file(file) as opened:
                return [opened.get_batch(at) for at in range(first, (first if last is None else last) + 1)]

        found = [batch for of_file in for_each(batches, self.files) for batch in of_file]
        return pa.Table.from_batches(found, self.schema).combine_chunks()
