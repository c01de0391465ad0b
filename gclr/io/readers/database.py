"""DuckDB, on as many threads as this process may use."""

import functools

import duckdb
import pyarrow as pa


def database() -> duckdb.DuckDBPyConnection:
    """A connection for one query and one thread."""
    return _shared().cursor().execute("SET enable_progress_bar = false")


@functools.cache
def _shared() -> duckdb.DuckDBPyConnection:
    options = {"autoinstall_known_extensions": False, "enable_external_file_cache": False, "threads": pa.cpu_count()}
    return duckdb.connect(config=options)
