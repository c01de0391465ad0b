"""A sweep's driver: it checks the points, serves the trials what they share, and keeps their records."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.numpy

from gclr.errors import GclrError
from gclr.io.caches import Cache, content_key
from gclr.io.readers.reading import Reading
from gclr.io.storage import write_whole
from gclr.io.tensors import as_tensors, from_tensors, tensor_bytes
from gclr.llm.model import Usage
from gclr.llm.requests import Reply, Request, Unanswered
from gclr.llm.spec import ModelSpec
from gclr.methods.sweeps.plan import SweepPlan
from gclr.methods.sweeps.ranking import Scores, TrialKey, is_collapsed, trial_scores
from gclr.methods.sweeps.trial import TrialRecord
from gclr.pipeline.sweep_trial import new_run, run_trial
from gclr.pipeline.workbench import Workbench
from gclr.runtime.search import Config, Placement, run_search
from gclr.runtime.trials import send_source_of
from gclr.settings import BUILT_IN_METHODS, ModelSettings, RunSettings, parse
from gclr.settings.locations import Location

_POINTS, _ENDED = "points.json", "ended"  # in the work folder


class SweepHost:
    """A point is known by its settings, as JSON. The methods from `begin_trial` on are for the trials."""

    def __init__(self, bench: Workbench, plan: SweepPlan, common: Mapping[str, Any]) -> None:
        self.bench, self.plan, self.common = bench, plan, common
        self.probes = [new_run(bench, self._settings(each, plan.seeds[0]), None) for each in plan.probes()]
        self._check_ranking()
        self.configs: dict[str, Config] = {}
        self.records: dict[TrialKey, TrialRecord] = {}
        self.errors: dict[TrialKey, str] = {}
        self.usage, self.asked = Usage(), np.array([], int)
        self._work: Location = bench.stages.folder
        self._unconfirmed: dict[str, Reply] = {}  # replies on their way to the cache
        self._networks: dict[str, type] = {}
        self._is_waiting = False

    @property
    def fingerprint(self) -> str:
        searched = self.plan.model_dump(
            mode="json", exclude={"graph", "settings", *["rank_by"] * (not self.plan.is_steered)}
        )
        return content_key("sweep", searched, [run.identity.fingerprint for run in self.probes])

    def resume(self, work: Location) -> None:
        self._work = work
        self.bench.engines.copy_answers_to(work)
        if (work / _POINTS).is_file():
            self.configs = json.loads((work / _POINTS).read_bytes())
        for key in self.trials():
            with suppress(FileNotFoundError, safetensors.SafetensorError):
                self.records[key] = from_tensors(TrialRecord, safetensors.numpy.load(self._file(key).read_bytes()))

    def trials(self) -> list[TrialKey]:
        points = sorted(self.configs, key=lambda point: self.plan.place_of(self.configs[point]))
        return [(point, seed) for point in points for seed in self.plan.seeds]

    def search(self) -> None:
        if (self._work / _ENDED).is_file():
            return
        for run in self.probes:  # on the whole cluster, before the trials hold its CPUs
            run.views  # noqa: B018
            if (method := getattr(run.settings, "method", "diffusion")) not in BUILT_IN_METHODS:
                send_source_of(self._networks.setdefault(method, self.bench.network(method)))
        bench, earlier = self.bench, list(self.configs.values())
        with bench.progress.stage("run the trials"), bench.standing_by():
            lost = run_search(bench.ray_cluster, self.plan, run_trial, self, self._placement(), earlier, bench.progress)
        for config, cause in lost:
            point, seeds = self.begin_trial(config)
            self.errors |= {(point, seed): cause for seed in seeds if (point, seed) not in self.records}
        if self._is_waiting:
            raise Unanswered
        if not self.errors:
            write_whole(self._work / _ENDED, b"")

    def scores(self) -> tuple[Scores, set[TrialKey]]:
        """Those of the finished trials, and which of them collapsed."""
        records = {key: self.records[key] for key in self.trials() if key in self.records}
        return trial_scores(records), {key for key, record in records.items() if is_collapsed(record)}

    def begin_trial(self, config: Config) -> tuple[str, list[int]]:
        if (point := json.dumps(self.plan.point_of(config), default=str)) not in self.configs:
            self.configs[point] = config
            write_whole(self._work / _POINTS, json.dumps(self.configs, default=str).encode())
        return point, self.plan.seeds

    def settings_of(self, point: str, seed: int) -> RunSettings:
        return self._settings(self.plan.point_of(self.configs[point]), seed)

    def networks(self) -> dict[str, type]:
        """The user's own. Their code comes with them."""
        return self._networks

    def has_record(self, point: str, seed: int) -> bool:
        return (point, seed) in self.records

    def keep_record(self, point: str, seed: int, record: TrialRecord) -> None:
        write_whole(self._file((point, seed)), tensor_bytes(as_tensors(record)))
        self.records[point, seed] = record
        self.bench.progress.update(len(self.records), self.plan.trial_count, "trials")

    def keep_error(self, point: str, seed: int, error: str) -> None:
        self.errors[point, seed] = error

    def wait_for_answers(self) -> None:
        self._is_waiting = True

    def means(self, point: str, seeds: Sequence[int]) -> dict[str, float]:
        """Over these seeds, as the trials so far are judged. A point that failed or collapsed has no rank."""
        own = [(point, seed) for seed in seeds]
        if not all(key in self.records and not is_collapsed(self.records[key]) for key in own):
            return {self.plan.ranked_by: math.nan}
        scores = list(trial_scores(self.records, only=own).values())
        means = {name: float(np.mean([each.get(name, math.nan) for each in scores])) for name in scores[0]}
        return {self.plan.ranked_by: math.nan} | means

    def count_usage(self, usage: Usage) -> None:
        self.usage += usage

    def count_asked(self, nodes: np.ndarray) -> None:
        self.asked = np.union1d(self.asked, nodes)

    def graph(self) -> tuple[Any, Reading]:
        return self.bench.graph, Reading(self.bench.reading.encoding, class_names=self.bench.reading.class_names)

    def views(self, settings: RunSettings, classes: list[str]) -> dict[str, Any]:
        viewing = self.bench.viewing
        views = viewing.beside_classes(settings, classes) if classes else viewing.views(settings)
        return {"shards": views.shards, "sample": views.sample, "sampled": views.sampled}

    def yardstick(self) -> RunSettings:
        """The links are weighed as measured, so that no trial is judged on a graph of its own choosing."""
        return self.probes[0].settings.model_copy(update={"link_weight": None})

    def answer_table(self, source: Any) -> Any:
        return self.bench.answer_table(source if isinstance(source, str) else self.probes[0].settings.answers)

    def specs(self, settings: RunSettings) -> tuple[Any, ModelSpec | None]:
        return self.bench.viewing.encoder_spec(settings), self.bench.engines.spec(settings)

    def answer(
        self, settings: ModelSettings, partner: ModelSpec | None, requests: Sequence[Request]
    ) -> tuple[dict[int, Reply], Exception | None]:
        """Also what stopped it, if anything. A request that another trial has just made is not made again."""
        engines, spec = self.bench.engines, self.bench.engines.spec(settings)
        assert spec is not None
        keys = [content_key(spec.identity, request) for request in requests]
        known = {key: Reply(json.loads(value)) for key, value in engines.answers.get(keys).items()} | self._unconfirmed
        replies = {at: known[key] for at, key in enumerate(keys) if key in known}
        self.usage += Usage(calls=-len(replies), cached=len(replies))
        new = [at for at in range(len(keys)) if at not in replies]
        try:
            for batch in engines.engine(spec, settings, partner)([requests[at] for at in new]) if new else ():
                replies |= {new[at]: reply for at, reply in batch.items()}
                self._unconfirmed |= {keys[new[at]]: Reply(each.value) for at, each in batch.items() if not each.error}
        except (GclrError, Unanswered) as stop:
            return replies, stop
        return replies, None

    def cache_get(self, name: str, keys: list[str]) -> dict[str, bytes]:
        return self._cache(name).get(keys)

    def cache_put(self, name: str, entries: dict[str, bytes]) -> None:
        self._cache(name).put(entries)
        for key in entries:
            self._unconfirmed.pop(key, None)

    def _check_ranking(self) -> None:
        graph, name = self.bench.graph, self.plan.ranked_by
        if self.plan.is_steered and any(run.settings.batch for run in self.probes):
            raise GclrError("A searcher or a scheduler needs its answers at once, and so cannot go with batch files.")
        if name in ("conductance", "modularity"):
            lacking = None if graph.edge_counts.kept else "links, and the graph has none"
        elif name in ("label_free", "validation_accuracy"):
            lacking = None
        elif self.plan.command == "learn":
            is_scored = all(run.split.held_out for run in self.probes)
            lacking = None if is_scored else "held-out labels; mark some rows as test in a `split` column"
        elif self.plan.command == "label" and graph.label_names:
            lacking = None if all(run.settings.hide_labels for run in self.probes) else "hide_labels: true"
        else:
            lacking = None if graph.label_names else "a label column, and the graph has none"
        if lacking:
            raise GclrError(f"Ranking by {name} needs {lacking}.")

    def _cache(self, name: str) -> Cache:
        return self.bench.engines.answers if name == "answers" else self.bench.trainer.cache

    def _settings(self, point: Mapping[str, Any], seed: int) -> RunSettings:
        return parse(self.plan.settings_class, {**self.common, **point, "seed": seed})

    def _file(self, key: TrialKey) -> Location:
        return self._work / f"trial-{content_key(key[0])[:16]}-{key[1]}"

    def _placement(self) -> Placement:
        """A trial that held the last GPU while it waited for an engine would wait for ever."""
        cluster = self.bench.ray_cluster
        if cluster.attached and not cluster.all_nodes_see(self.bench.stages.root):
            return Placement(is_bound=True, gpus=0, at_once=None)
        if not any(run.settings.reads_whole_graph and cluster.uses_gpus(run.settings.device) for run in self.probes):
            return Placement(False, 0, None)
        on_gpus = [run for run in self.probes if run.model_spec and run.model_spec.on_gpu]
        if not on_gpus:
            return Placement(False, 1, None)
        spare = cluster.total("GPU") - max(run.model_spec.shards * run.settings.max_replicas for run in on_gpus)
        return Placement(False, 1, spare) if spare > 0 else Placement(False, 0, None)
