"""Folders and files, on a disk or in a bucket. A `BucketPath` does the little of `Path` that gclr needs."""

import functools
import io
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

from gclr.errors import GclrError, first_line

if TYPE_CHECKING:  # pyarrow is imported where it is used, so that --help stays quick
    import pyarrow as pa

_URI = re.compile(r"(?P<scheme>[a-z][a-z0-9]+):/+(?P<bucket>[^/?]*)/*(?P<key>[^?]*?)/*(?P<options>\?.*)?", re.DOTALL)


@dataclass(frozen=True, order=True)
class BucketPath:
    """It holds no connection and no credentials, so it can travel to workers."""

    root: str  # such as s3://bucket
    key: PurePosixPath
    options: str = ""  # such as ?region=eu-west-1

    def __str__(self) -> str:
        return "/".join([self.root, *self.key.parts]) + self.options

    def __truediv__(self, name: str) -> "BucketPath":
        return replace(self, key=self.key / name)

    @property
    def name(self) -> str:
        return self.key.name or self.root.rpartition("/")[2]

    @property
    def parent(self) -> "BucketPath":
        return replace(self, key=self.key.parent)

    def exists(self) -> bool:
        return self._kind() != "NotFound"

    def is_file(self) -> bool:
        return self._kind() == "File"

    def is_dir(self) -> bool:
        return self._kind() == "Directory"

    def iterdir(self) -> list["BucketPath"]:
        from pyarrow.fs import FileSelector

        with self.reached() as (files, path):
            return [self / each.base_name for each in files.get_file_info(FileSelector(path, allow_not_found=True))]

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """In a bucket a folder comes with its first file."""

    @contextmanager
    def open(self, mode: Literal["rb", "wb"]) -> Iterator[BinaryIO]:
        with self.reached() as (files, path):
            opened = files.open_input_file(path) if mode == "rb" else files.open_output_stream(path, compression=None)
            with opened as file:
                yield file

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def replace(self, target: "BucketPath") -> None:
        with self.reached() as (files, path), target.reached() as (_, target_path):
            files.move(path, target_path)

    def unlink(self, missing_ok: bool = False) -> None:
        with self.reached() as (files, path), suppress(*[FileNotFoundError] * missing_ok):
            files.delete_file(path)

    @contextmanager
    def reached(self) -> Iterator[tuple[Any, str]]:
        """Its pyarrow file system, and its path there."""
        try:
            files, top = _file_system(self.root + self.options)
            yield files, "/".join([top, *self.key.parts])
        except FileNotFoundError:
            raise
        except OSError as error:
            raise GclrError(f"Cannot use {self}: {first_line(error)}") from error

    def _kind(self) -> str:
        with self.reached() as (files, path):
            return files.get_file_info(path).type.name


Location = Path | BucketPath


def locate(where: str | Location) -> Location:
    if isinstance(where, BucketPath):
        return where
    if (uri := _URI.fullmatch(str(where))) is None:
        return Path(where).expanduser()
    if uri["scheme"] == "file":
        return Path("/", uri["bucket"], uri["key"])
    if ":" in uri["bucket"] and "@" in uri["bucket"] + uri["key"]:
        raise GclrError("A bucket URI may hold no password: it would show in logs. Set it in the environment instead.")
    return BucketPath(f"{uri['scheme']}://{uri['bucket']}", PurePosixPath(uri["key"]), uri["options"] or "")


def absolute(location: Location) -> Location:
    return location.resolve() if isinstance(location, Path) else location


def arrow_path(location: Location) -> tuple[Any, str]:
    """A file system (None for this machine's) and a path, as pyarrow and Ray Data take them."""
    if isinstance(location, Path):
        return None, str(location.resolve())
    with location.reached() as reached:
        return reached


def write_whole(location: Location, content: bytes) -> None:
    """A reader finds all of the file or none of it."""
    location.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(location, BucketPath):
        with location.open("wb") as file:
            file.write(content)
    else:
        partial = location.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(location)
        finally:
            partial.unlink(missing_ok=True)


def check_new_file(file: str | Path, overwrite: bool) -> None:
    if locate(file).exists() and not overwrite:
        raise GclrError(f"{file} is there already. Add --overwrite, or choose another --out.")


def write_new_file(file: str | Path, content: bytes, overwrite: bool) -> None:
    check_new_file(file, overwrite)
    try:
        write_whole(locate(file), content)
    except OSError as error:
        raise GclrError(f"Cannot write {file}: {error.strerror}.") from error


def parquet_bytes(table: "pa.Table") -> bytes:
    import pyarrow.parquet as pq

    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue()


def read_parquet(location: Location) -> "pa.Table":
    import pyarrow.parquet as pq

    return pq.ParquetFile(io.BytesIO(location.read_bytes())).read()


def read_part(location: Location) -> "pa.Table | None":
    """Of work that can be done again. None if a crash or a full disk left it unreadable."""
    import pyarrow as pa

    try:
        return read_parquet(location)
    except pa.ArrowInvalid:
        return None


def files_in(folder: Location, ending: str) -> list[Location]:
    found: list[Any] = [each for each in folder.iterdir() if each.name.endswith(ending)] if folder.is_dir() else []
    return sorted(found)


def remove_folder(folder: Location) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.is_dir():
        with folder.reached() as (files, path):
            files.delete_dir(path)


@contextmanager
def local_copy(location: Location) -> Iterator[Path]:
    """For readers that know only this machine's files."""
    if isinstance(location, Path):
        yield location
        return
    from pyarrow.fs import copy_files

    with tempfile.TemporaryDirectory(prefix="gclr-") as scratch:
        copy = Path(scratch, location.name)
        if location.is_dir():
            copy.mkdir()
        with location.reached() as (files, path):
            copy_files(path, str(copy), source_filesystem=files)
        yield copy


@functools.cache
def _file_system(uri: str) -> tuple[Any, str]:
    import pyarrow.fs

    try:
        return pyarrow.fs.FileSystem.from_uri(uri)
    except (ImportError, ValueError) as error:
        raise GclrError(f"Cannot use {uri}: {first_line(error)}") from error
