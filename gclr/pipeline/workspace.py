"""Where a job's stages keep their shards, and for how long."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gclr.errors import DamagedFile, GclrError
from gclr.io.progress import Progress
from gclr.io.scratch import ScratchFolder
from gclr.io.storage import files_in, remove_folder
from gclr.run.lock import STATE, FolderLock
from gclr.runtime.executor import RayData
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings.locations import Location, absolute
from gclr.stages.read import SHARD_NODES
from gclr.stages.runner import Stages


@dataclass
class Workspace:
    stages: Stages
    ray_cluster: RayCluster
    executor: RayData
    lock: FolderLock | None  # of the output
    is_worth_keeping: bool = False  # if the job fails

    def begin(self, *in_use: Stages) -> None:
        """The input has passed its checks, and the output may be written. What other jobs left here goes."""
        self.is_worth_keeping = True
        for folder in files_in(self.stages.root, ""):
            if folder.name not in [each.inside[0] for each in in_use]:
                remove_folder(folder)


@contextmanager
def open_workspace(
    out: Location | None, size: int, shard_nodes: int | None, address: str | None, progress: Progress
) -> Iterator[Workspace]:
    """A graph of several shards is worked on inside `out`, where every node reaches it and a repeat finds it.

    One of a single shard is quick to compute again, and stays on this machine.
    """
    with ExitStack() as stack:
        lock = None if out is None else stack.enter_context(FolderLock(absolute(out)))
        ray_cluster = RayCluster(address)
        executor = RayData(ray_cluster, progress)
        is_resumable = lock is not None and size > (shard_nodes or SHARD_NODES)
        root = lock.folder / STATE / "scratch" if lock and is_resumable else stack.enter_context(ScratchFolder())
        space = Workspace(Stages(root, progress, size, executor, is_resumable), ray_cluster, executor, lock)
        if lock and is_resumable:
            with ExitStack() as checking:  # Ray ends before the scratch data goes, or its workers could write on
                checking.enter_context(ray_cluster)
                ray_cluster.check_output(lock.folder)
                stack.enter_context(_kept_for_a_repeat(space, lock))
                checking.pop_all()
        elif lock:
            stack.push(
                lambda kind, *_: None if kind or not lock.is_taken else remove_folder(lock.folder / STATE / "scratch")
            )
        stack.callback(space.stages.machine.remove)
        stack.enter_context(ray_cluster)
        stack.callback(executor.clean_up, space.stages.machine)
        yield space


@contextmanager
def _kept_for_a_repeat(space: Workspace, lock: FolderLock) -> Iterator[None]:
    is_new = not lock.folder.exists()
    lock.take()
    space.is_worth_keeping = space.stages.root.exists()
    try:
        yield
    except GclrError as error:
        if isinstance(error, DamagedFile) or not space.is_worth_keeping:
            remove_folder(space.stages.root)
        if is_new and not space.is_worth_keeping and isinstance(lock.folder, Path):
            remove_folder(lock.folder / STATE)
            with suppress(OSError):
                lock.folder.rmdir()
        raise
    remove_folder(space.stages.root)
