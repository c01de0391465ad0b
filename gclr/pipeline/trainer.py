"""Training as Tune trials: where they run, and the cache that spares a repeat from running them at all."""

import functools
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import safetensors.numpy
import torch

from gclr.clustering.gnn.registry import network_class
from gclr.io.caches import Cache, content_key
from gclr.io.progress import Progress
from gclr.llm.templates import file_contents
from gclr.methods.gclr.finetune import Weights
from gclr.pipeline.engines import Engines
from gclr.runtime.ray_cluster import RayCluster
from gclr.runtime.trials import Outcome, run_trials, send_source_of
from gclr.settings import BUILT_IN_METHODS, ClusterSettings

Job = tuple[Any, ...]
_GPU_SHARE_OF_A_HEAD = 0.25  # each trial's CUDA context takes more memory than the head itself


class Trainer:
    def __init__(self, ray_cluster: RayCluster, engines: Engines, cache: Cache, progress: Progress) -> None:
        self._ray_cluster, self._engines, self._cache, self._progress = ray_cluster, engines, cache, progress

    def trials(
        self, function: Any, jobs: Sequence[Job], all_settings: Sequence[ClusterSettings], **options: Any
    ) -> list[Outcome[Any]]:
        """One trial of `function(*job)` a job."""
        if not jobs:
            return []
        for method in _own_methods(all_settings):
            send_source_of(network_class(method))
        return run_trials(self._ray_cluster, function, jobs, self._progress, gpus=self._gpus(all_settings), **options)

    def weights(
        self, function: Callable[..., Weights], jobs: Sequence[Job], all_settings: Sequence[ClusterSettings]
    ) -> list[Outcome[Weights]]:
        """The same, through the cache. A user's network is not cached: its code could change unseen."""
        if _own_methods(all_settings):
            return self.trials(function, jobs, all_settings)
        distinct = {id(argument): argument for job in jobs for argument in job}
        hashes = {key: joblib.hash(argument, "sha1") for key, argument in distinct.items()}
        keys = [content_key(_code_key(), function.__name__, [hashes[id(each)] for each in job]) for job in jobs]
        stored = self._cache.get(keys)
        missing = {key: job for key, job in zip(keys, jobs, strict=True) if key not in stored}
        outcomes = dict(zip(missing, self.trials(function, list(missing.values()), all_settings), strict=True))
        trained = {key: _to_bytes(outcome.result) for key, outcome in outcomes.items() if outcome.result is not None}
        self._cache.put(trained)
        stored |= trained
        return [Outcome(safetensors.numpy.load(stored[key])) if key in stored else outcomes[key] for key in keys]

    def _gpus(self, all_settings: Sequence[ClusterSettings]) -> float:
        """Engines give up their GPUs for GNNs. A linear head is worth no reload and no new node, only a free GPU."""
        methods = {each.method for each in all_settings if self._ray_cluster.uses_gpus(each.device)}
        if methods - {"diffusion"}:
            self._engines.release()
            torch.cuda.empty_cache()
            return 1
        return _GPU_SHARE_OF_A_HEAD if methods and self._ray_cluster.free("GPU") else 0


def _own_methods(all_settings: Sequence[ClusterSettings]) -> set[str]:
    return {each.method for each in all_settings} - set(BUILT_IN_METHODS)


@functools.cache
def _code_key() -> str:
    """Not gclr's version number, which stands still between commits."""
    return content_key(torch.__version__, file_contents(sorted(Path(str(resources.files("gclr"))).rglob("*.py"))))


def _to_bytes(weights: Weights) -> bytes:
    return safetensors.numpy.save({name: np.require(array, requirements="C") for name, array in weights.items()})
