"""Parquet files as a Ray Data source whose blocks are their row groups, so that their writer decides the batches."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata


class RowGroups(Datasource):
    def __init__(self, groups: Sequence[tuple[Path, int]]) -> None:
        super().__init__()
        self._groups = groups

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *_: Any, **__: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ReadTask(partial(read_row_group, *group), unknown) for group in self._groups]


def read_row_group(file: Path, number: int) -> Iterator[pa.Table]:
    with pq.ParquetFile(file) as opened:
        yield opened.read_row_group(number)
