"""What the runs of `cluster`, `label` and `learn` do alike: pick, ask, label every node, and begin their summary."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, TypeVar

import joblib
import numpy as np
import pyarrow as pa

from gclr.asking.questions import Questioner
from gclr.asking.replies import Parts
from gclr.asking.rounds import Rounds
from gclr.asking.selection import Predict
from gclr.evidence.model import Fitted, Model
from gclr.evidence.table import Evidence
from gclr.io.arrays import array
from gclr.io.caches import Cache, content_key, open_store
from gclr.io.shards import Shards
from gclr.io.tensors import as_tensors
from gclr.llm.model import LanguageModel, Usage
from gclr.llm.transcript import transcript_bytes
from gclr.pipeline.workbench import Workbench
from gclr.run.folder import FORMAT_VERSION, PICKS, RunFolder
from gclr.run.identity import RunIdentity
from gclr.run.summary import Summary, versions
from gclr.settings import RunSettings
from gclr.settings.locations import Location, absolute
from gclr.settings.method import METHOD
from gclr.stages.answer_table import AnswerTable
from gclr.stages.ask import Asker
from gclr.stages.count import Counts, count
from gclr.stages.pick import Pool
from gclr.stages.predict import Decision, predict
from gclr.stages.runner import Stages
from gclr.stages.views import ShardedViews
from gclr.stages.write import Layout

Settings = TypeVar("Settings", bound=RunSettings)
_NAMED_SKIPS, _QUOTED_PASSAGES = 1000, 100


@dataclass(frozen=True)
class Labels:
    """Of every node."""

    stages: Stages  # in which nothing else was computed
    predictions: Shards
    counts: Counts


@dataclass(frozen=True)
class Finished:
    """All that the writer needs of a run."""

    labels: Labels
    layout: Layout
    summary: Summary
    model: Model | None  # None where fine-tuned networks decided
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # beside it
    evidence: Evidence | None = None
    history: Sequence[dict[str, Any]] | None = None
    empty_class: int | None = None


class BaseRun(Generic[Settings]):
    """Making one checks everything that can be checked cheaply. The heavy work waits until it is asked for."""

    command: ClassVar[str]
    own_files: ClassVar[tuple[str, ...]]
    recorded_nodes: ClassVar[int] = 10_000  # whose prompts are kept

    def __init__(self, bench: Workbench, settings: Settings) -> None:
        self.bench, self.graph, self.settings, self.progress = bench, bench.graph, settings, bench.progress
        self.table: AnswerTable | None = (
            bench.answer_table(given) if (given := getattr(settings, "answers", None)) else None
        )
        self.encoder_spec, self.model_spec = bench.viewing.encoder_spec(settings), bench.engines.spec(settings)
        self.characters = settings.characters_read(bool(self.model_spec and self.model_spec.on_gpu))
        self.given = Evidence.none()  # the labels that are learned from
        self.models: list[LanguageModel] = []  # for what is asked from the driver: names and descriptions
        self.work: Location = bench.stages.folder / f"work-{uuid.uuid4().hex}"
        self.memory: Cache | None = None
        self.is_resumed = False

    @property
    def identity(self) -> RunIdentity:
        specs = (self.encoder_spec, self.model_spec)
        return RunIdentity(
            self.graph.digest, self.settings, specs, self.characters, self.table.digest if self.table else None
        )

    @property
    def row_count(self) -> int:
        """Of its result."""
        return len(self.graph)

    def begin(self, folder: RunFolder) -> None:
        """Keep there what a repeat needs to go on: the picks and the answers."""
        self.is_resumed, self.work = folder.is_resumed, absolute(folder.begin())
        self.bench.engines.copy_answers_to(self.work)
        self.memory = open_store(self.work, PICKS) if self.asks_a_model else None

    @cached_property
    def views(self) -> ShardedViews:
        return self.bench.viewing.views(self.settings)

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.bench.stages, self.graph, self.table.labels if self.table else None, self.given.nodes)

    @property
    def asks_a_model(self) -> bool:
        return self.table is None and self.model_spec is not None

    @property
    def is_doubted(self) -> bool:
        return self.table is None and self.model_spec is not None and self.model_spec.is_weak

    @property
    def budget(self) -> int:
        return min(self.settings.budget_for(len(self.graph)), len(self.pool)) if self.table or self.model_spec else 0

    @cached_property
    def asker(self) -> Asker | None:
        if self.model_spec is None or self.table:
            return None
        engines, spec = self.bench.engines, self.model_spec
        asked = (engines.pool(spec, self.settings), spec.identity, engines.answers.shared, bool(self.settings.endpoint))
        return Asker(self.bench.stages, self.graph, *asked, self.budget, self.recorded_nodes)

    @property
    def usage(self) -> Usage:
        return sum((model.usage for model in self.models), self.asker.usage if self.asker else Usage())

    def as_at_first(self, name: str, written: bytes) -> bytes:
        """A repeat may get a reply that had failed. Building on it would make every question a new one, to pay for."""
        if self.memory is None:
            return written
        if not (first := self.memory.get([key := content_key(name)])):
            self.memory.put(first := {key: written})
        return first[key]

    def pick(self, rounds: Rounds, fitted: Fitted, predict: Predict, size: int | None = None) -> np.ndarray:
        among_all = partial(self.pool.pick, self.views, fitted.evidence.asked().nodes, rounds.done)
        with self.progress.stage("pick the nodes"):
            return rounds.pick(fitted, predict, among_all, size)

    def ask(self, questioner: Questioner, nodes: np.ndarray, offered: np.ndarray, *occasion: Any) -> pa.Table:
        """`occasion` is whatever, beside the run's identity, decides the questions."""
        assert self.asker is not None
        self.bench.engines.release(keep=[self.model_spec])
        # Named by the run too, so that a straggler of a killed one cannot add to another's answers.
        name = content_key(self.identity.fingerprint, *occasion)[:16]
        return self.asker.ask(questioner, nodes, offered, self.work / f"replies-{name}")

    def consult(self, nodes: np.ndarray) -> np.ndarray:
        """What the table says of them, as places among its names."""
        assert self.table is not None
        return array(self.bench.stages.gather(self.table.labels.take, nodes, self.graph.sharding), "label")

    def label_every_node(self, decision: Decision, class_count: int, stages: Stages) -> Labels:
        with self.progress.stage("label every node"):
            predictions = predict(stages, self.views.shards, decision)
            return Labels(stages, predictions, count(stages, self.graph, predictions, class_count))

    def stages_after(self, *learned: Any) -> Stages:
        """A repeat builds on their shards only if it has learned the very same."""
        stages = self.bench.stages
        key = joblib.hash((self.identity.fingerprint, as_tensors(learned))) if stages.is_resumable else uuid.uuid4().hex
        return stages.within(f"labels-{key[:16]}")

    def notes(self, has_any: bool) -> Parts:
        return self.asker.parts() if self.asker and has_any else Parts()

    def transcript(self) -> bytes:
        own = transcript_bytes(exchange for model in self.models for exchange in model.history)
        return own + (self.asker.transcript() if self.asker else b"")

    def summary(self, asking: dict[str, Any], **own: Any) -> Summary:
        viewing, asker = self.bench.viewing, self.asker
        others = list(dict.fromkeys(subject for model in self.models for subject in model.skipped))
        skipped = asker.skipped if asker else np.array([], int)
        errors = (each.last_error for each in (asker, *self.models) if each and each.last_error)
        llm = {"model": self.model_spec and asdict(self.model_spec), **asking, **asdict(self.usage)}
        llm |= {"skipped": len(skipped) + len(others), "last_error": next(errors, None)}
        llm |= {"skipped_ids": [*self._in_input_order(skipped[:_NAMED_SKIPS]), *others][:_NAMED_SKIPS]}
        return Summary.model_validate(
            {
                "format_version": FORMAT_VERSION,
                "method_version": METHOD.version,
                "command": self.command,
                "settings": self.settings.model_dump(mode="json"),
                "versions": versions(),
                "graph": {"nodes": len(self.graph), "edges": asdict(self.graph.edge_counts)},
                "features": {
                    "encoder": self.encoder_spec and asdict(self.encoder_spec),
                    "encoded": viewing.texts_encoded,
                },
                "llm": llm | {"engine_loads": self.bench.engines.loads},
                "set_aside": self._set_aside(),
                "timings": self.progress.timings(),
                **own,
            }
        )

    def _set_aside(self) -> dict[str, Any]:
        cleaned, originals = self.graph.cleaned, self.views.shards.originals
        assert cleaned is not None and originals is not None
        counts = {"markup": cleaned.with_markup, "boilerplate": cleaned.with_boilerplate}
        return counts | {
            "near_duplicates": round(originals.copy_share * len(self.graph)),
            "non_answers": cleaned.non_answers,
            "passages": self.bench.boilerplate.passages[:_QUOTED_PASSAGES] if self.bench.boilerplate else [],
        }

    def _in_input_order(self, nodes: np.ndarray) -> list[str]:
        shards = self.graph.nodes
        rows = self.bench.stages.gather(lambda some: shards.take(some, "id", "row"), nodes, shards.sharding)
        return rows.sort_by("row")["id"].to_pylist()


def asking_counts(asked: Evidence, rounds: Rounds) -> dict[str, int]:
    counts = {"asked": len(asked), "answered": len(asked.answered()), "rounds": rounds.done}
    return counts | {"unspent": rounds.budget - len(asked) if rounds.stopped_early else 0}
