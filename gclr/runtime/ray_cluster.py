"""The machines that a run uses: a cluster that it attaches to, or an embedded Ray."""

import logging
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.runtime.embedded import embedded_ray
from gclr.settings.locations import Location
from gclr.views.hardware import device_environment, has_cuda

WORKER_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",  # it is compiled at start, with whatever nvcc the image has
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_LOOKING_SECONDS = 60


class RayCluster:
    """Connects on first use, so that a run which finds everything in its caches never starts Ray."""

    def __init__(self, address: str | None = None) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS")  # set inside a Ray job
        self.attached = self._address is not None or _connected()
        self._resources = ExitStack()
        self._shared: dict[Path, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def connect(self) -> None:
        if _connected():
            return
        import ray

        from gclr.runtime.private import never_start_implicitly

        never_start_implicitly()
        if self._address is None:
            self._resources.enter_context(embedded_ray(WORKER_ENVIRONMENT | device_environment()))
            return
        self._resources.callback(ray.shutdown)
        try:
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise GclrError(f"Cannot attach to Ray at {self._address}: {first_line(error)}") from error

    def uses_gpus(self, device: str) -> bool:
        """For the `device` setting. A cluster whose GPU workers have scaled to zero shows none: that needs `gpu`."""
        if device == "cpu":
            return False
        if device != "auto":
            if not self.attached and not has_cuda():
                raise GclrError("The setting device is 'gpu', but this machine has no CUDA device.")
            return True
        return self.total("GPU") > 0 if self.attached else has_cuda()

    def wait_for_one(self, on_gpu: bool, what: str, progress: Progress) -> None:
        """Until a node has a GPU, or a CPU: a cluster's head may have neither."""
        self.connect()
        from gclr.runtime.placement import Shape, wait_for_room

        wait_for_room(Shape(1, "GPU" if on_gpu else "CPU"), what, self.attached, progress)

    def total(self, resource: str) -> int:
        import ray

        self.connect()
        return int(ray.cluster_resources().get(resource, 0))

    def free(self, resource: str) -> int:
        import ray

        self.connect()
        return int(ray.available_resources().get(resource, 0))

    def all_nodes_see(self, place: Location) -> bool:
        """A bucket, or a folder or file that is mounted on the other nodes too. Later nodes are taken to be alike."""
        from gclr.runtime.placement import on_nodes, other_nodes

        if not isinstance(place, Path):
            return True
        if place not in self._shared and other_nodes():
            with ExitStack() as stack:
                if not (file := place).is_file():  # a folder of the same name could be the node's own
                    place.mkdir(parents=True, exist_ok=True)
                    file = Path(stack.enter_context(tempfile.NamedTemporaryFile(dir=place, prefix=".")).name)
                size = file.stat().st_size
                seen = on_nodes(other_nodes(), lambda: file.is_file() and file.stat().st_size == size, _LOOKING_SECONDS)
            self._shared[place] = bool(seen) and all(seen)
        return self._shared.get(place, False)

    def check_output(self, folder: Location) -> None:
        """A job's working folder is a temporary copy: results written there would vanish with it."""
        if not self.attached or not isinstance(folder, Path):
            return
        self.connect()
        from gclr.runtime.private import temporary_folder

        if folder.resolve().is_relative_to(temporary_folder().resolve()):
            raise GclrError(
                f"{folder.resolve()} is in Ray's temporary folder and would not outlast the job; "
                "give --out a bucket URI or a path on shared storage."
            )


def use_all_cores() -> None:
    """Ray limits a worker to one thread for each CPU that it reserves, and engines reserve none."""
    import joblib
    import torch

    cores = joblib.cpu_count(only_physical_cores=True)
    os.environ["OMP_NUM_THREADS"] = str(cores)
    torch.set_num_threads(cores)


def hide_gpus() -> None:
    """Ray shows every GPU to a worker that reserved none, and an engine may be filling them."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()
