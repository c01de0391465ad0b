"""The run folder. It knows which files it wrote, and replaces no others."""

import hashlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from gclr.errors import GclrError
from gclr.io.progress import Progress
from gclr.io.storage import CHUNK_BYTES, copy_file, files_in, reading, remove_folder, write_whole
from gclr.run.damage import is_cut_short
from gclr.run.lock import STATE, FolderLock
from gclr.settings.locations import Location
from gclr.settings.method import METHOD

FORMAT_VERSION = 5
SUMMARY, ASSIGNMENTS, CODEBOOK = "summary.json", "assignments.parquet", "codebook.yaml"
REPORT, TRACE, HISTORY = "report.html", "trace.parquet", "history.json"
ENGINE_LOG = "engine.log"
PICKS = "picks"  # in the work folder: the nodes of each round

Content = bytes | Callable[[BinaryIO], object]  # a large file is written piece by piece, by a function


class RunFolder:
    """The manifest holds the fingerprint (input and settings) and the file hashes of the run that last finished here,
    and the fingerprint of the run whose work is here. A former run's files stay until the next has finished.
    """

    def __init__(self, path: Location, fingerprint: str, file_names: tuple[str, ...], overwrite: bool) -> None:
        self.path = path
        self.fingerprint, self._overwrite = fingerprint, overwrite
        self._file_names = (*file_names, SUMMARY)
        self._manifest_path = path / STATE / "manifest.json"
        self._work = path / STATE / "work"
        self._lock = FolderLock(path)

    @classmethod
    def existing(cls, path: Location, file_names: tuple[str, ...]) -> "RunFolder":
        """To write some files of the run that is there again."""
        if (fingerprint := cls(path, "", file_names, False)._manifest()["fingerprint"]) is None:
            raise GclrError(
                f"{path} has lost its {STATE} folder, which tells your files from the run's. Copy that too."
            )
        return cls(path, fingerprint, file_names, False)

    @contextmanager
    def claimed(self, lock: FolderLock | None = None) -> Iterator[None]:
        """Refuse a folder that this run may not write to, and keep other runs out of it meanwhile."""
        self._check()
        with nullcontext(lock) if lock else FolderLock(self.path) as self._lock:
            self._lock.take()
            self._publish_staged()
            self._check()
            yield

    @property
    def is_same_run(self) -> bool:
        """Whether what the folder holds came from this input and these settings, and may be built on."""
        return self._manifest()["fingerprint"] == self.fingerprint and not self._overwrite

    @property
    def is_complete(self) -> bool:
        sizes = self._manifest().get("node_files", {})
        is_all_there = self.is_same_run and all((self.path / name).is_file() for name in (*self._file_names, *sizes))
        return is_all_there and all((self.path / name).stat().st_size == size for name, size in sizes.items())

    @property
    def has_staged_files(self) -> bool:
        return "staged" in self._manifest()

    @property
    def is_resumed(self) -> bool:
        """Whether this run has left work here. `--overwrite` starts over only a run that had finished."""
        manifest = self._manifest()
        finished = manifest["fingerprint"] == self.fingerprint and (self.path / SUMMARY).exists()
        return manifest["work"] == self.fingerprint and not (finished and self._overwrite) and self._has_work()

    @property
    def own_files(self) -> list[str]:
        """Of the run that last finished here, as far as they are still there."""
        return [name for name in self._manifest()["files"] if "/" not in name and (self.path / name).is_file()]

    def damaged_files(self) -> list[str]:
        changed = [name for name in self.own_files if not self._is_ours(name)]
        return [name for name in changed if is_cut_short(name, (self.path / name).read_bytes())]

    def set_aside(self, name: str, reason: str) -> Location:
        """Make way for a new file of this name, and keep the present one."""
        content, (stem, _, ending) = (self.path / name).read_bytes(), name.partition(".")
        kept = self.path / f"{stem}.{reason}-{hashlib.sha256(content).hexdigest()[:8]}.{ending}"
        write_whole(kept, content)
        (self.path / name).unlink()
        return kept

    def copy_to(self, target: Location) -> None:
        """The run that last finished here, which then opens there as it did here."""
        for name in (*self.own_files, *self._manifest().get("node_files", ())):
            if (self.path / name).is_file():
                copy_file(self.path / name, target / name)
        write_whole(target / STATE / self._manifest_path.name, json_bytes(self._manifest() | {"work": None}))

    def users_files(self) -> list[str]:
        """Files under our names that the user edited or put there."""
        return [name for name in self._file_names if self._is_users(name)]

    def begin(self) -> Location:
        """A place for work that a repeat of the run can resume."""
        if not self.is_resumed:
            remove_folder(self._work)
            self._save_manifest(self._manifest() | {"work": self.fingerprint, "method_version": METHOD.version})
        return self._work

    def write(self, files: Mapping[str, Content], progress: Progress | None = None) -> None:
        """Put each file in place whole, the summary last. A file that the user edited is left as it is."""
        kept = self.users_files()
        if kept and not self.is_same_run:
            raise self._in_the_way(kept[0])
        incoming = {name: files[name] for name in sorted(files, key=SUMMARY.__eq__) if name not in kept}
        try:
            new_hashes = {name: [self._stage(name, content)] for name, content in incoming.items()}
            self._lock.check()
            if not self.is_same_run:
                (self.path / SUMMARY).unlink(missing_ok=True)
                self._remove_former_run(keep=incoming)
            # Old and new hashes both stand while the files change over, so that after a crash all are known as ours.
            manifest = self._manifest()
            if not self.is_same_run:
                manifest["method_version"] = METHOD.version
            both = manifest["files"] | {name: manifest["files"].get(name, []) + new for name, new in new_hashes.items()}
            self._save_manifest(manifest | {"fingerprint": self.fingerprint, "files": both, "staged": list(incoming)})
            self._publish_staged()
        except OSError as error:
            raise GclrError(f"Cannot write to {self.path}: {error.strerror or error}.") from error
        self._overwrite = False
        if kept and progress:
            progress.note(f"Left as you edited it: {', '.join(kept)}.")

    def begin_node_folder(self, key: str) -> Location:
        """For the shards of a large run, which workers write in place. It counts once the run is finished."""
        manifest, name = self._manifest(), f"nodes-{key[:8]}"
        self._save_manifest(manifest | {"node_folders": sorted({*manifest.get("node_folders", ()), name})})
        return self.path / name

    def keep_node_files(self, files: Sequence[Location]) -> None:
        """Those of the run that was just written. Any other folder of shards goes."""
        manifest = self._manifest()
        sizes = {"/".join(file.parts[len(self.path.parts) :]): file.stat().st_size for file in files}
        kept = {name.partition("/")[0] for name in sizes}
        for name in set(manifest.get("node_folders", ())) - kept:
            remove_folder(self.path / name)
        self._save_manifest(manifest | {"node_folders": sorted(kept), "node_files": sizes})

    def _publish_staged(self) -> None:
        """Whoever next holds the folder finishes a write that was cut short: it may hold a person's corrections."""
        manifest = self._manifest()
        if not (staged := manifest.pop("staged", [])):
            return
        waiting = [name for name in staged if self._incoming(name).exists() and not self._is_users(name)]
        if SUMMARY in waiting and len(waiting) > 1:
            (self.path / SUMMARY).unlink(missing_ok=True)
        for name in waiting:
            self._incoming(name).replace(self.path / name)
        manifest["files"] |= {name: manifest["files"][name][-1:] for name in staged}
        self._save_manifest(manifest)

    def _is_users(self, name: str) -> bool:
        return _is_taken(self.path / name) and not self._is_ours(name)

    def _is_ours(self, name: str) -> bool:
        if not (self.path / name).is_file():
            return False
        with reading(self.path / name, in_place=False) as file:
            return _hash(file) in self._manifest()["files"].get(name, [])

    def _remove_former_run(self, keep: Container[str]) -> None:
        for path in files_in(self.path, ""):
            if path.name not in keep and path.name in self._manifest()["files"] and self._is_ours(path.name):
                path.unlink()

    def _check(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise GclrError(f"{self.path} is a file; --out takes a folder.")
        if self.is_same_run or not self.path.exists():
            return
        if in_the_way := [name for name in self.users_files() if name not in self.damaged_files()]:
            raise self._in_the_way(in_the_way[0])
        if self._overwrite or self.is_resumed:
            return
        if self._manifest()["fingerprint"] is not None or self._has_work():
            if self._manifest().get("method_version", 1) < METHOD.version:
                raise GclrError(
                    f"{self.path} holds a run of an earlier gclr, whose method gave other results. To keep it and any "
                    "corrections, choose another --out; to replace it, add --overwrite."
                )
            raise GclrError(
                f"{self.path} holds a run with other input or settings. Add --overwrite, or choose another --out."
            )
        ours = (".", ENGINE_LOG, *self._manifest().get("node_folders", ()))
        if any(not entry.name.startswith(ours) for entry in self.path.iterdir()):
            raise GclrError(
                f"{self.path} holds files that are not a gclr run. Choose another --out, "
                "or add --overwrite to write beside them."
            )

    def _has_work(self) -> bool:
        """Picks cost nothing, so a run that got no further does not claim the folder."""
        found = (each for each in files_in(self._work, "") if not each.name.startswith(PICKS))
        return any(each.is_file() or files_in(each, ".parquet") for each in found)

    def _in_the_way(self, name: str) -> GclrError:
        return GclrError(
            f"{self.path / name} was edited or put there by you, and is never replaced. "
            "Move it away, or choose another --out."
        )

    def _manifest(self) -> dict[str, Any]:
        if not self._manifest_path.exists():
            return {"fingerprint": None, "files": {}, "work": None}
        try:
            manifest = json.loads(self._manifest_path.read_bytes())
        except (OSError, ValueError) as error:
            raise GclrError(f"Cannot read {self._manifest_path}: {error}. Choose another --out.") from error
        if manifest["format_version"] > FORMAT_VERSION:
            raise GclrError(f"{self.path} was written by a newer gclr. Upgrade, or choose another --out.")
        return {"work": manifest["fingerprint"]} | manifest

    def _save_manifest(self, manifest: dict[str, Any]) -> None:
        self._stage("manifest.json", json_bytes(manifest | {"format_version": FORMAT_VERSION}))
        self._incoming("manifest.json").replace(self._manifest_path)

    def _stage(self, name: str, content: Content) -> str:
        """Returns the content's hash."""
        with io.BytesIO(content) if isinstance(content, bytes) else tempfile.TemporaryFile() as draft:
            if callable(content):
                content(draft)
            with self._incoming(name).open("wb") as file:
                draft.seek(0)
                shutil.copyfileobj(draft, file, CHUNK_BYTES)
                if isinstance(self.path, Path):
                    file.flush()
                    os.fsync(file.fileno())
            draft.seek(0)
            return _hash(draft)

    def _incoming(self, name: str) -> Any:
        return self.path / STATE / f"{name}.incoming"


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def _is_taken(location: Location) -> bool:
    return os.path.lexists(location) if isinstance(location, Path) else location.exists()


def _hash(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(CHUNK_BYTES):
        digest.update(chunk)
    return digest.hexdigest()
