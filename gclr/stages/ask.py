"""Get questions to the engines and their replies into parts. The driver sends node numbers, and gets scores back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from gclr.asking.questions import SCORES, Answered, Answerer, Batch, Questioner
from gclr.asking.replies import Parts, by_node
from gclr.io.caches import Cache, Store
from gclr.io.graph import Graph
from gclr.io.storage import files_in
from gclr.llm.model import Engine, Usage
from gclr.llm.requests import Request, Unanswered
from gclr.llm.tally import Tally
from gclr.settings.locations import Location
from gclr.stages.executor import Needs
from gclr.stages.runner import Stages

_TASKS_PER_OPEN_CALL, _MOST_BATCHES_PER_TASK, _MOST_GROWTH = 25, 8, 4


class Pool(Protocol):
    prompts_per_call: int

    def __call__(self, requests: Sequence[Request]) -> Any: ...


@runtime_checkable
class SharedPool(Pool, Protocol):
    """Other processes can call it. An endpoint is none: its key and its count of tokens stay in this one."""

    open_calls: int

    def client(self) -> Engine: ...


@dataclass
class Asker:
    """One run's questions about nodes. Replies that are in its folder already are not asked for again."""

    stages: Stages
    graph: Graph
    pool: Pool
    identity: dict[str, Any]
    cache: Cache
    pays_by_the_call: bool
    budget: int
    most_recorded: int  # nodes, whose prompts are kept
    usage: Usage = field(default_factory=Usage)
    last_error: str | None = None
    asked: int = 0
    skipped: np.ndarray = field(default_factory=lambda: np.array([], int))  # the nodes that got no answer
    _rounds: list[tuple[Location, int]] = field(default_factory=list)  # each one's parts, and its last recorded node

    def ask(self, questioner: Questioner, nodes: np.ndarray, offered: np.ndarray, folder: Location) -> pa.Table:
        """The scores of those of the sorted `nodes` that got an answer."""
        tables, progress = [Parts(files_in(folder, ".parquet")).read(*SCORES.names[1:])], self.stages.progress
        tables[0] = tables[0].filter(np.isin(tables[0]["node"].to_numpy(), nodes))
        if 0 < (done := len(tables[0])) < len(nodes):
            progress.note(f"Resuming: {done:,} nodes of round {len(self._rounds) + 1} have their answer.")
        last_recorded = int(nodes[: max(self.most_recorded - self.asked, 0)].max(initial=-1))
        waiting, is_waiting = np.flatnonzero(~np.isin(nodes, tables[0]["node"].to_numpy())), False
        tally = Tally(self.pays_by_the_call, self.asked - len(self.skipped) + done)
        answerer = Answerer(questioner, self.graph.kept_open(), self.pool, self.identity, self.cache, tally, folder)
        self.usage += Usage(cached=done)
        with progress.stage("ask about nodes"):
            for answered in self._answers(answerer, Batch(nodes[waiting], offered[waiting], last_recorded)):
                self.usage, self.last_error = self.usage + answered.usage, answered.last_error or self.last_error
                tables.append(answered.scores)
                done, is_waiting = done + answered.asked, is_waiting or answered.is_waiting
                progress.update(self.asked + done, self.budget, "nodes")
        if is_waiting:  # only now, so that a batch file gets the questions of the whole round
            raise Unanswered
        replies = by_node(pa.concat_tables(tables))
        self.asked += len(nodes)
        self.skipped = np.setdiff1d(np.union1d(self.skipped, nodes), replies["node"])
        self._rounds.append((folder, last_recorded))
        return replies

    def parts(self) -> Parts:
        return Parts([file for folder, _ in self._rounds for file in files_in(folder, ".parquet")])

    def transcript(self) -> bytes:
        rounds = (Parts(files_in(folder, ".parquet")).read("transcript", last=last) for folder, last in self._rounds)
        return b"".join(text for table in rounds for text in table["transcript"].drop_null().to_pylist())

    def _answers(self, answerer: Answerer, questions: Batch) -> Iterator[Answered]:
        pool, size = self.pool, self.pool.prompts_per_call
        if not isinstance(pool, SharedPool):
            yield from (answerer([batch]) for batch in _cut(questions, size))
            return
        # SQLite's locks do not hold across machines.
        near = Needs([answerer.parts.parent], drivers_machine=isinstance(self.cache, Store), even_one=True)
        if len(questions.nodes) <= size * pool.open_calls and not self.stages.is_large:
            # They are answered before a stream would have started.
            yield from (answerer([batch]) for batch in _cut(questions, size * pool.open_calls))
            return
        tasks = _tasks(questions, size, pool.open_calls)
        # While the cache has everything, no engine is started; on a small graph, no Ray either.
        from_cache = self.stages if self.stages.is_large else replace(self.stages, executor=None)
        uncached: list[list[Batch]] = []
        for some in (tasks[:1], tasks[1:]):
            if uncached:
                uncached += some
                break
            for place, answered in from_cache.map("look up answers", replace(answerer, engine=_no_engine), some, near):
                uncached += [some[place]] * answered.is_waiting
                yield from [] if answered.is_waiting else [answered]
        if uncached:
            needs = replace(near, open_calls=pool.open_calls)
            streamed = self.stages.map("ask the model", replace(answerer, engine=pool.client()), uncached, needs)
            yield from (answered for _, answered in streamed)


def _tasks(questions: Batch, size: int, open_calls: int) -> list[list[Batch]]:
    """In a long stream the batches grow, since each has a fixed cost and leaves a file; and then the tasks do."""
    nodes_per_task = len(questions.nodes) // (_TASKS_PER_OPEN_CALL * open_calls)
    size *= int(np.clip(nodes_per_task // size, 1, _MOST_GROWTH))
    batches, each = _cut(questions, size), int(np.clip(nodes_per_task // size, 1, _MOST_BATCHES_PER_TASK))
    return [batches[first : first + each] for first in range(0, len(batches), each)]


def _cut(questions: Batch, size: int) -> list[Batch]:
    return [
        Batch(questions.nodes[first : first + size], questions.offered[first : first + size], questions.last_recorded)
        for first in range(0, len(questions.nodes), size)
    ]


def _no_engine(_: Sequence[Request]) -> NoReturn:
    raise Unanswered
