"""Files and folders, on a disk or in a bucket."""

import io
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from gclr.errors import GclrError, first_line
from gclr.io.scratch import ScratchFolder
from gclr.settings.locations import Location, locate

CHUNK_BYTES = 8 * 2**20
_READS_AT_ONCE = 32
Result = TypeVar("Result")


@contextmanager
def reading(location: Location, in_place: bool = True) -> Iterator[pa.NativeFile]:
    """A local file is mapped into memory, if it is to be read `in_place`."""
    if isinstance(location, Path):
        with (pa.memory_map if in_place else pa.OSFile)(str(location)) as file:
            yield file
    else:
        with _naming(location), location.open("rb") as opened:
            yield opened.stream  # type: ignore[attr-defined]


@contextmanager
def writing(location: Location) -> Iterator[Any]:
    """A reader finds all of the file or none of it, unless writing to a bucket ends in an exception."""
    if not isinstance(location, Path):
        with _naming(location), location.open("wb") as opened:
            yield opened.stream  # type: ignore[attr-defined]
        return
    location.parent.mkdir(parents=True, exist_ok=True)
    partial = location.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(location)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(location: Location, content: bytes) -> None:
    with writing(location) as file:
        file.write(content)


def copy_file(source: Location, target: Location) -> None:
    with reading(source, in_place=False) as original, writing(target) as copy:
        shutil.copyfileobj(original, copy, CHUNK_BYTES)


def check_new_file(file: str | Path, overwrite: bool) -> None:
    if locate(file).exists() and not overwrite:
        raise GclrError(f"{file} is there already. Add --overwrite, or choose another --out.")


def write_new_file(file: str | Path, content: bytes | Path, overwrite: bool) -> None:
    """`content` may be another file."""
    check_new_file(file, overwrite)
    try:
        write_whole(locate(file), content) if isinstance(content, bytes) else copy_file(content, locate(file))
    except OSError as error:
        raise GclrError(f"Cannot write {file}: {error.strerror}.") from error


def parquet_bytes(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue()


def read_parquet(location: Location) -> pa.Table:
    return pq.ParquetFile(io.BytesIO(location.read_bytes())).read()


def read_part(location: Location) -> pa.Table | None:
    """Of work that can be done again. None if a crash or a full disk left it unreadable."""
    try:
        return read_parquet(location)
    except pa.ArrowInvalid:
        return None


def files_in(folder: Location, ending: str) -> list[Location]:
    found: list[Any] = [each for each in folder.iterdir() if each.name.endswith(ending)] if folder.is_dir() else []
    return sorted(found, key=lambda each: each.name)


def for_each(read: Callable[[Location], Result], files: Sequence[Location]) -> list[Result]:
    """Many at once from a bucket, where a small read mostly waits."""
    if not files or isinstance(files[0], Path):
        return list(map(read, files))
    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
        return list(threads.map(read, files))


def remove_folder(folder: Location) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.is_dir():
        folder.fs.rm(folder.path, recursive=True)


@contextmanager
def local_copy(file: Location) -> Iterator[Path]:
    """For readers that know only this machine's files."""
    if isinstance(file, Path):
        yield file
        return
    with ScratchFolder() as scratch:
        copy_file(file, scratch / file.name)
        yield scratch / file.name


@contextmanager
def _naming(location: Location) -> Iterator[None]:
    """pyarrow's errors about a bucket have no number, unlike those of this machine's disks."""
    try:
        yield
    except OSError as error:
        if error.errno is not None or isinstance(error, FileNotFoundError):
            raise
        raise GclrError(f"Cannot use {location}: {first_line(error)}") from error
