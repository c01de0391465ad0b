"""Training as Tune trials: where they run, and the cache that spares a repeat from running them at all."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import joblib
import safetensors.numpy

from gclr.io.caches import Cache, content_key
from gclr.io.progress import Progress
from gclr.io.tensors import tensor_bytes
from gclr.llm.templates import file_contents
from gclr.methods.gclr.start import Weights
from gclr.pipeline.engines import Engines
from gclr.runtime.ray_cluster import RayCluster
from gclr.runtime.trials import Outcome, run_trials, send_source_of
from gclr.settings import BUILT_IN_METHODS, ClusterSettings
from gclr.views.hardware import free_gpu_memory

Job = tuple[Any, ...]
_GPU_SHARE_OF_A_HEAD = 0.25  # each trial's CUDA context takes more memory than the head itself


@dataclass(frozen=True)
class OnTune:
    ray_cluster: RayCluster
    engines: Engines
    progress: Progress

    def __call__(
        self, function: Any, jobs: Sequence[Job], all_settings: Sequence[ClusterSettings]
    ) -> list[Outcome[Any]]:
        """One trial of `function(*job)` a job."""
        from gclr.clustering.gnn.registry import network_class

        for method in _own_methods(all_settings):
            send_source_of(network_class(method))
        return run_trials(self.ray_cluster, function, jobs, self.progress, gpus=self._gpus(all_settings))

    def _gpus(self, all_settings: Sequence[ClusterSettings]) -> float:
        """Engines give up their GPUs for GNNs. A linear head is worth no reload and no new node, only a free GPU."""
        methods = {each.method for each in all_settings if self.ray_cluster.uses_gpus(each.device)}
        if methods - {"diffusion"}:
            self.engines.release()
            free_gpu_memory()
            return 1
        return _GPU_SHARE_OF_A_HEAD if methods and self.ray_cluster.free("GPU") else 0


@dataclass(frozen=True)
class Trainer:
    on_tune: OnTune | None  # None inside a trial, which trains by itself
    cache: Cache

    def weights(
        self, function: Callable[..., Weights], jobs: Sequence[Job], all_settings: Sequence[ClusterSettings]
    ) -> list[Outcome[Weights]]:
        """Of `function(*job)` for each job. They are cached, but for a user's network, whose code could change."""
        if _own_methods(all_settings):
            return self._train(function, jobs, all_settings)
        distinct = {id(argument): argument for job in jobs for argument in job}
        hashes = {key: joblib.hash(argument, "sha1") for key, argument in distinct.items()}
        keys = [content_key(_code_key(), function.__name__, [hashes[id(each)] for each in job]) for job in jobs]
        stored = self.cache.get(keys)
        missing = {key: job for key, job in zip(keys, jobs, strict=True) if key not in stored}
        outcomes = dict(zip(missing, self._train(function, list(missing.values()), all_settings), strict=True))
        trained = {key: tensor_bytes(outcome.result) for key, outcome in outcomes.items() if outcome.result is not None}
        self.cache.put(trained)
        stored |= trained
        return [Outcome(safetensors.numpy.load(stored[key])) if key in stored else outcomes[key] for key in keys]

    def _train(self, function: Any, jobs: Sequence[Job], all_settings: Sequence[ClusterSettings]) -> list[Outcome[Any]]:
        return (
            self.on_tune(function, jobs, all_settings)
            if self.on_tune and jobs
            else [Outcome(function(*job)) for job in jobs]
        )


def _own_methods(all_settings: Sequence[ClusterSettings]) -> set[str]:
    return {each.method for each in all_settings} - set(BUILT_IN_METHODS)


@functools.cache
def _code_key() -> str:
    """Not gclr's version number, which stands still between commits."""
    return content_key(
        metadata.version("torch"), file_contents(sorted(Path(str(resources.files("gclr"))).rglob("*.py")))
    )
