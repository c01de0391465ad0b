"""The run folder. It knows which files it wrote, and replaces no others."""

import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from gclr.errors import GclrError
from gclr.progress import Progress

FORMAT_VERSION = 1
SUMMARY = "summary.json"
_PACKAGES = ("gclr", "ray", "torch", "torch-geometric", "transformers", "sentence-transformers", "scikit-learn", "vllm")
_STATE = ".gclr"  # holds the manifest, the lock and files on their way in


class RunFolder:
    """The manifest holds the run's fingerprint (its input and settings) and the hashes of the files written."""

    def __init__(self, path: Path, fingerprint: str, file_names: tuple[str, ...], overwrite: bool) -> None:
        self.path = path
        self._fingerprint, self._overwrite = fingerprint, overwrite
        self._file_names = (*file_names, SUMMARY)
        self._manifest_path = path / _STATE / "manifest.json"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuse a folder that this run may not write to, and keep other runs out of it meanwhile."""
        self._check()
        try:
            (self.path / _STATE).mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / _STATE / "lock").acquire(timeout=0)
        except filelock.Timeout:
            raise GclrError(f"Another gclr run is writing to {self.path}.") from None
        except OSError as error:
            raise GclrError(f"Cannot write to {self.path}: {error.strerror}.") from error
        with lock:
            self._check()
            yield

    @property
    def is_same_run(self) -> bool:
        """Whether what the folder holds came from this input and these settings, and may be built on."""
        return self._manifest()["fingerprint"] == self._fingerprint and not self._overwrite

    @property
    def is_complete(self) -> bool:
        return self.is_same_run and all((self.path / name).is_file() for name in self._file_names)

    def users_files(self) -> list[str]:
        """Files under our names that the user edited or put there."""
        return [name for name in self._file_names if os.path.lexists(self.path / name) and not self._is_ours(name)]

    def begin(self) -> Path:
        """Mark the folder as this run's, unfinished. Returns a place for work that a repeat of the run can resume."""
        work = self.path / _STATE / "work"
        if not self.is_same_run:
            shutil.rmtree(work, ignore_errors=True)
            self.write({})
        work.mkdir(exist_ok=True)
        return work

    def write(self, files: Mapping[str, bytes], progress: Progress | None = None) -> None:
        """Put each file in place whole, the summary last. A file that the user edited is left as it is."""
        kept = self.users_files()
        if kept and not self.is_same_run:
            raise self._in_the_way(kept[0])
        incoming = {name: files[name] for name in sorted(files, key=SUMMARY.__eq__) if name not in kept}
        try:
            staged = {name: self._stage(name, content) for name, content in incoming.items()}
            if SUMMARY not in kept and list(incoming) != [SUMMARY]:
                (self.path / SUMMARY).unlink(missing_ok=True)
            # Old and new hashes both stand while the files change over, so that after a crash all are known as ours.
            hashes = self._manifest()["files"]
            if not self.is_same_run:
                self._remove_former_run(keep=incoming)
            new_hashes = {name: [_hash(content)] for name, content in incoming.items()}
            self._save_manifest(hashes | {name: hashes.get(name, []) + new for name, new in new_hashes.items()})
            for name, path in staged.items():
                path.replace(self.path / name)
            self._save_manifest(hashes | new_hashes)
        except OSError as error:
            raise GclrError(f"Cannot write to {self.path}: {error.strerror}.") from error
        self._overwrite = False
        if kept and progress:
            progress.note(f"Left as you edited it: {', '.join(kept)}.")

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and _hash(path.read_bytes()) in self._manifest()["files"].get(name, [])

    def _remove_former_run(self, keep: Container[str]) -> None:
        for path in list(self.path.iterdir()):
            if path.name not in keep and path.name in self._manifest()["files"] and self._is_ours(path.name):
                path.unlink()

    def _check(self) -> None:
        if re.match(r"\w\w+:/", self.path.as_posix()):
            raise GclrError("--out takes a local or mounted folder, not a URI.")
        if self.path.exists() and not self.path.is_dir():
            raise GclrError(f"{self.path} is a file; --out takes a folder.")
        if self.is_same_run or not self.path.exists():
            return
        if in_the_way := self.users_files():
            raise self._in_the_way(in_the_way[0])
        if self._overwrite:
            return
        if self._manifest()["fingerprint"] is not None:
            raise GclrError(
                f"{self.path} holds a run with other input or settings. Add --overwrite, or choose another --out."
            )
        if any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            raise GclrError(
                f"{self.path} holds files that are not a gclr run. Choose another --out, "
                "or add --overwrite to write beside them."
            )

    def _in_the_way(self, name: str) -> GclrError:
        return GclrError(
            f"{self.path / name} was edited or put there by you, and is never replaced. "
            "Move it away, or choose another --out."
        )

    def _manifest(self) -> dict[str, Any]:
        if not self._manifest_path.exists():
            return {"fingerprint": None, "files": {}}
        try:
            manifest = json.loads(self._manifest_path.read_bytes())
        except (OSError, ValueError) as error:
            raise GclrError(f"Cannot read {self._manifest_path}: {error}. Choose another --out.") from error
        if manifest["format_version"] > FORMAT_VERSION:
            raise GclrError(f"{self.path} was written by a newer gclr. Upgrade, or choose another --out.")
        return manifest

    def _save_manifest(self, hashes: Mapping[str, list[str]]) -> None:
        manifest = {"format_version": FORMAT_VERSION, "fingerprint": self._fingerprint, "files": hashes}
        self._stage("manifest.json", json_bytes(manifest)).replace(self._manifest_path)

    def _stage(self, name: str, content: bytes) -> Path:
        path = self.path / _STATE / f"{name}.incoming"
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return path


def read_summary(folder: Path) -> dict[str, Any]:
    """Of a finished run that labelled nodes."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        version, command = summary["format_version"], summary["command"]
    except (OSError, ValueError, LookupError, TypeError):
        raise GclrError(f"{folder} holds no finished gclr run.") from None
    if version > FORMAT_VERSION:
        raise GclrError(f"{folder} was written by a newer gclr. Upgrade to open it.")
    if command == "sweep":
        raise GclrError(
            f"{folder} holds a sweep, which keeps scores but no labels. "
            f"Run its winner first: gclr {summary['of']} GRAPH --config {folder / 'best.yaml'}"
        )
    return summary


def versions() -> dict[str, str]:
    """Of Python and of those packages that are installed: in a job's working folder, gclr itself is not."""
    found = {name: each.version for name in _PACKAGES for each in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
