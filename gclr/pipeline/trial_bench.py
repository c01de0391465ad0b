"""The workbench as a trial's worker has it. Views, models and caches are the driver's, so that trials share them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from gclr.io.caches import Mirrored
from gclr.io.progress import Progress
from gclr.llm.model import LanguageModel
from gclr.llm.requests import Reply, Request
from gclr.llm.spec import ModelSpec
from gclr.llm.tally import Tally
from gclr.pipeline.starts import Starts
from gclr.pipeline.trainer import Trainer
from gclr.pipeline.viewing import views_key
from gclr.pipeline.workbench import Workbench
from gclr.settings import ModelSettings, RunSettings
from gclr.stages.answer_table import AnswerTable
from gclr.stages.pick import given_labels
from gclr.stages.runner import Stages
from gclr.stages.views import ShardedViews


class TrialBench:
    """It stands for a `Workbench`, and for its `viewing` and its `engines`."""

    def __init__(self, host: Any, scratch: Path) -> None:
        self._host, self.progress = host, Progress()
        self.graph, self.reading = host.graph()
        self.stages = Stages(scratch, self.progress, len(self.graph), machine=self.graph.nodes.machine)
        self.viewing = self.engines = self
        self.answers, self.trainer = Mirrored(_HostCache(host, "answers")), Trainer(None, _HostCache(host, "weights"))
        self._networks = host.networks()
        self.starts = Starts(self)  # type: ignore[arg-type]
        self._views: dict[str, ShardedViews] = {}

    @cached_property
    def given_labels(self) -> pa.Table:
        return given_labels(self.stages, self.graph)

    def answer_table(self, source: Any) -> AnswerTable:
        return self._host.answer_table(source)

    def network(self, method: str) -> Any:
        return self._networks.get(method) or Workbench.network(method)

    def views(self, settings: RunSettings) -> ShardedViews:
        return self.beside_classes(settings, [])

    def beside_classes(self, settings: RunSettings, classes: list[str]) -> ShardedViews:
        if (key := repr((views_key(self.graph, settings), classes))) not in self._views:
            self._views[key] = ShardedViews(**self._host.views(settings, classes), stages=self.stages)
        return self._views[key]

    def encoder_spec(self, settings: RunSettings) -> Any:
        return self._host.specs(settings)[0]

    def spec(self, settings: RunSettings) -> ModelSpec | None:
        return self._host.specs(settings)[1]

    def pool(self, spec: ModelSpec, settings: ModelSettings, partner: ModelSpec | None = None) -> "_HostPool":
        return _HostPool(self._host, settings, partner)

    def model(self, settings: RunSettings, partner: ModelSpec | None = None) -> LanguageModel | None:
        if (spec := self.spec(settings)) is None:
            return None
        return LanguageModel(
            self.pool(spec, settings, partner), spec.identity, self.answers, tally=Tally(bool(settings.endpoint))
        )

    def release(self, keep: object = ()) -> None:
        """The host sees to that."""


@dataclass(frozen=True)
class _HostCache:
    host: Any
    name: str

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        return self.host.cache_get(self.name, list(keys))

    def put(self, entries: Mapping[str, bytes]) -> None:
        self.host.cache_put(self.name, dict(entries))


@dataclass(frozen=True)
class _HostPool:
    host: Any
    settings: ModelSettings
    partner: ModelSpec | None
    prompts_per_call = 4096  # the host's pool cuts them to its own size

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        replies, stop = self.host.answer(self.settings, self.partner, requests)
        yield replies
        if stop is not None:
            raise stop
