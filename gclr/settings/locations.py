"""What a path or a bucket URI stands for. A bucket is reached through pyarrow, which Ray Data and Tune use too."""

import functools
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.arrow import ArrowFSWrapper
from upath import UPath
from upath.core import FSSpecChainParser
from upath.registry import register_implementation

from gclr.errors import GclrError, first_line

_URI = re.compile(r"(?P<scheme>[a-z][a-z0-9]+):/+(?P<bucket>[^/?]*)/*(?P<key>[^?]*?)/*(?P<options>\?.*)?", re.DOTALL)
_PROTOCOL = "gclrbucket"  # of our own, so that s3:// stays what it was for the rest of a program


def _naming_the_bucket(method: Callable[..., Any]) -> Callable[..., Any]:
    """To a caller, an OSError means a missing file, and a bucket that cannot be reached must not pass for that."""

    @functools.wraps(method)
    def call(files: "_BucketFiles", path: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(files, path, *arguments, **keywords)
        except FileNotFoundError:
            raise
        except OSError as error:
            raise GclrError(f"Cannot use {files.uri}{path}: {first_line(error)}") from error

    return call


class _BucketFiles(ArrowFSWrapper):
    protocol = _PROTOCOL

    def __init__(self, uri: str, options: str) -> None:
        import pyarrow.fs  # here, so that --help stays quick

        try:
            files, top = pyarrow.fs.FileSystem.from_uri(uri + options)
        except (ImportError, OSError, ValueError) as error:
            raise GclrError(f"Cannot use {uri}: {first_line(error)}") from error
        super().__init__(pyarrow.fs.SubTreeFileSystem(top, files))
        self.uri = uri

    @classmethod
    def _parent(cls, path: str) -> str:
        """`UPath` asks the class."""
        return posixpath.dirname(path)

    def isdir(self, path: str) -> bool:
        """fsspec's own takes any error for a no."""
        return self.exists(path) and self.info(path)["type"] == "directory"

    def isfile(self, path: str) -> bool:
        return self.exists(path) and self.info(path)["type"] == "file"

    info, ls, mv, rm, _open = (
        _naming_the_bucket(getattr(ArrowFSWrapper, name)) for name in ("info", "ls", "mv", "rm", "_open")
    )


_UNCHAINED = FSSpecChainParser()
_UNCHAINED.link = "\0"  # or the :: in a file's name would chain two file systems


class BucketPath(UPath):
    """It holds no connection and no credentials, so it can travel to workers."""

    __slots__ = ()

    def __init__(self, *parts: Any, **options: Any) -> None:
        options["chain_parser"] = _UNCHAINED
        super().__init__(*parts, **options)

    def __str__(self) -> str:
        return f"{self.storage_options['uri']}{self.path.rstrip('/')}{self.storage_options['options']}"

    def mkdir(self, *_: Any, **__: Any) -> None:
        """In a bucket a folder comes with its first file."""

    def replace(self, target: Any) -> Any:
        self.fs.mv(self.path, target.path)
        return target


fsspec.register_implementation(_PROTOCOL, _BucketFiles, clobber=True)
register_implementation(_PROTOCOL, BucketPath, clobber=True)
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
    bucket = f"{uri['scheme']}://{uri['bucket']}"
    return BucketPath(f"/{uri['key']}", protocol=_PROTOCOL, uri=bucket, options=uri["options"] or "")


def absolute(location: Location) -> Location:
    return location.resolve() if isinstance(location, Path) else location
