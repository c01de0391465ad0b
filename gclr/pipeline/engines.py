"""The models of a job: an engine pool for each, behind the answer cache."""

import os
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gclr.errors import EngineFailed
from gclr.io.caches import Mirrored, open_store
from gclr.io.progress import Progress
from gclr.io.storage import write_whole
from gclr.llm.batch import BatchEngine, answers_needed
from gclr.llm.local_engine import LocalEngine
from gclr.llm.model import Engine, LanguageModel
from gclr.llm.requests import Unanswered
from gclr.llm.spec import ModelSpec, hosted_spec, resolve_spec
from gclr.llm.tally import Tally
from gclr.llm.token_cap import TokenCap
from gclr.runtime.engine_pool import EnginePool
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import ModelSettings
from gclr.settings.locations import Location, absolute, locate

if TYPE_CHECKING:
    from gclr.llm.endpoint import EndpointEngine


def cache_folder(chosen: str | Path | None) -> Location:
    default = os.environ.get("GCLR_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "gclr"
    return absolute(locate(chosen or default))


class Engines:
    def __init__(self, ray_cluster: RayCluster, cache: Location, progress: Progress, is_large: bool = False) -> None:
        self._ray_cluster, self._progress, self._is_large = ray_cluster, progress, is_large
        self.answers = Mirrored(open_store(cache, "answers"))
        self._pools: dict[ModelSpec, Any] = {}
        self.log_file: Location | None = None  # for an engine that fails
        self._cap: TokenCap | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._resources.__exit__(*error)
        failures = (error[1], *(getattr(pool, "failure", None) for pool in self._pools.values()))
        if self.log_file and (log := next((each.log for each in failures if isinstance(each, EngineFailed)), None)):
            write_whole(self.log_file, log.encode())
            self._progress.note(f"The engine's log is in {self.log_file}.")
        if error[0] is Unanswered:
            raise answers_needed([each for each in self._pools.values() if isinstance(each, BatchEngine)]) from None

    @property
    def loads(self) -> int:
        return sum(pool.loads for pool in self._pools.values())

    def spec(self, settings: ModelSettings) -> ModelSpec | None:
        if not settings.uses_model:
            return None
        if settings.is_hosted:
            return hosted_spec(settings)
        return resolve_spec(settings, self._ray_cluster.uses_gpus(settings.device))

    def model(self, settings: ModelSettings, partner: ModelSpec | None = None) -> LanguageModel | None:
        """A fresh count of usage, on engines and a cache that all runs share."""
        if (spec := self.spec(settings)) is None:
            return None
        engine = self.engine(spec, settings, partner)
        return LanguageModel(engine, spec.identity, self.answers, self._progress, Tally(bool(settings.endpoint)))

    def engine(self, spec: ModelSpec, settings: ModelSettings, partner: ModelSpec | None = None) -> Engine:
        """Using it unloads other models, which may not fit beside it, but not a `partner` that there are GPUs for."""
        pool = self.pool(spec, settings)

        def engine(requests: Any) -> Any:
            self.release(keep=(spec, partner) if partner and self._both_fit(spec, partner, settings) else (spec,))
            return pool(requests)

        return engine

    def pool(
        self, spec: ModelSpec, settings: ModelSettings
    ) -> "EnginePool | LocalEngine | EndpointEngine | BatchEngine":
        if spec not in self._pools and spec.backend == "endpoint":
            from gclr.llm.endpoint import EndpointEngine

            self._cap = self._cap or TokenCap(settings.token_cap)
            self._pools[spec] = self._resources.enter_context(EndpointEngine(spec, settings, self._cap))
        elif spec not in self._pools and settings.batch:
            self._pools[spec] = BatchEngine(spec, locate(settings.batch))
        elif spec not in self._pools and not self._gains_from_ray(spec, settings):
            self._pools[spec] = LocalEngine(spec, self._progress)
            self._resources.callback(self._pools[spec].release)
        elif spec not in self._pools:
            pool = EnginePool(self._ray_cluster, spec, settings, self._progress)
            self._pools[spec] = self._resources.enter_context(pool)
        return self._pools[spec]

    def copy_answers_to(self, work: Location) -> None:
        """So that the run can go on with nothing but its folder, on a cluster that has never seen the cache."""
        self.answers.own = open_store(work, "answers")

    def release(self, keep: Collection[ModelSpec | None] = ()) -> None:
        for spec, pool in self._pools.items():
            if spec not in keep:
                pool.release()

    def _gains_from_ray(self, spec: ModelSpec, settings: ModelSettings) -> bool:
        return spec.backend == "vllm" or settings.max_replicas > 1 or self._ray_cluster.attached or self._is_large

    def _both_fit(self, spec: ModelSpec, partner: ModelSpec, settings: ModelSettings) -> bool:
        """The partner may have grown to its most replicas, and this model needs one."""
        return not spec.on_gpu or (
            self._gains_from_ray(spec, settings)
            and self._ray_cluster.total("GPU") >= spec.shards + partner.shards * settings.max_replicas
        )
