"""Built-in data sets. Each takes a download folder and returns its node and edge tables."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from gclr.io.datasets.cora import load_cora
from gclr.io.datasets.scipy_docs import load_scipy_docs

DATASETS: dict[str, Callable[[Path], tuple[pa.Table, pa.Table]]] = {
    "scipy": lambda _downloads: load_scipy_docs(),
    "cora": load_cora,
}
