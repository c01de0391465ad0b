"""Which device and number format this machine is fastest with."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

if TYPE_CHECKING:  # torch is imported where it is used: that takes longer than a small run does
    import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_CPU_ONLY = "GCLR_CPU_ONLY"
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/nvidia0", "/dev/nvmap", "/dev/kfd", "/dev/dxg")  # also Jetson, ROCm and WSL
_is_cpu_only = ContextVar("is_cpu_only", default=_CPU_ONLY in os.environ)


def has_cuda() -> bool:
    """Without importing torch, where the machine shows no GPU's device."""
    if sys.platform == "linux" and "torch" not in sys.modules and not any(Path(each).exists() for each in _GPU_DEVICES):
        return False
    import torch

    return torch.cuda.is_available()


def best_device() -> "torch.device":
    import torch

    return torch.device("mps") if not _is_cpu_only.get() and torch.backends.mps.is_available() else sparse_device()


def uses_cuda() -> bool:
    return not _is_cpu_only.get() and has_cuda()


def sparse_device() -> "torch.device":
    """The device for graph arithmetic: MPS has no sparse CSR kernels."""
    import torch

    return torch.device("cuda" if uses_cuda() else "cpu")


@contextmanager
def cpu_only() -> Iterator[None]:
    before = _is_cpu_only.set(True)
    try:
        yield
    finally:
        _is_cpu_only.reset(before)


def device_environment() -> dict[str, str]:
    """For workers, which would otherwise take a Mac's GPU: Ray does not know of it."""
    return {_CPU_ONLY: "1"} if _is_cpu_only.get() else {}


def on_cpu_if_out_of_memory(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For work that may outgrow a GPU, or what an engine has left of one."""

    @functools.wraps(function)
    def attempt(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except RuntimeError as error:  # leaving the handler frees the tensors that its traceback holds
            import torch

            if not isinstance(error, torch.OutOfMemoryError):
                raise
        free_gpu_memory()
        with cpu_only():
            return function(*arguments, **keywords)

    return attempt


def free_gpu_memory() -> None:
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work that alternates between NumPy, SciPy and torch, whose idle threads would spin on each other's cores."""
    with _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """As on a worker. A matrix product rounds by the number of threads that share it."""
    with ExitStack() as restoring:
        if torch := sys.modules.get("torch"):
            restoring.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        restoring.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        yield


@functools.lru_cache(maxsize=1)
def _thread_pools(_modules: int) -> ThreadpoolController:
    """Finding them takes time, and only an import adds one."""
    return ThreadpoolController()


def fast_dtype(device: "torch.device") -> "torch.dtype":
    """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        return torch.bfloat16
    capabilities = torch.cpu.get_capabilities()
    native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native else torch.float32


def has_bfloat16() -> bool:
    import torch

    return fast_dtype(best_device()) == torch.bfloat16
