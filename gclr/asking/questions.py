"""The one way to ask about nodes: a batch of them goes in, and a Parquet part of replies comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from gclr.io.caches import Cache
from gclr.io.graph import Graph
from gclr.io.storage import parquet_bytes, write_whole
from gclr.llm.model import Engine, LanguageModel, Usage
from gclr.llm.requests import Unanswered
from gclr.llm.tally import Tally
from gclr.llm.transcript import transcript_bytes
from gclr.settings.locations import Location

SCORES = pa.schema({"node": pa.int64(), "offered": pa.list_(pa.int32()), "scores": pa.list_(pa.float32())})
NOTES = pa.schema({"reasoning": pa.string(), "matched_words": pa.list_(pa.string()), "context": pa.string()})
PART = pa.schema([*SCORES, *NOTES, ("transcript", pa.binary())])


class Questioner(Protocol):
    def __call__(
        self, model: LanguageModel, graph: Graph, nodes: np.ndarray, offered: np.ndarray
    ) -> Sequence[dict[str, Any] | None]:
        """For each node its `scores` and any notes, or None if the model failed. `offered` has a row for each."""


@dataclass(frozen=True)
class Batch:
    nodes: np.ndarray  # in order
    offered: np.ndarray
    last_recorded: int  # the node up to which prompts are kept


@dataclass
class Answered:
    scores: pa.Table
    asked: int = 0
    usage: Usage = field(default_factory=Usage)
    last_error: str | None = None
    is_waiting: bool = False  # for an engine, or for batch files


@dataclass(frozen=True)
class Answerer:
    """It can be sent to another process, and called from many threads."""

    questioner: Questioner
    graph: Graph
    engine: Engine
    identity: dict[str, Any]
    cache: Cache
    tally: Tally
    parts: Location

    def __call__(self, batches: Sequence[Batch]) -> Answered:
        tables, done = [SCORES.empty_table()], Answered(SCORES.empty_table())
        for batch in batches:
            model = LanguageModel(self.engine, self.identity, self.cache, tally=self.tally)
            try:
                tables.append(self._part(model, batch).select(SCORES.names))
            except Unanswered:
                done.is_waiting = True
                break
            done.asked, done.usage = done.asked + len(batch.nodes), done.usage + model.usage
            done.last_error = model.last_error or done.last_error
        done.scores = pa.concat_tables(tables)
        return done

    def _part(self, model: LanguageModel, batch: Batch) -> pa.Table:
        replies, rows = self.questioner(model, self.graph, batch.nodes, batch.offered), []
        recorded = self.graph.ids(batch.nodes[batch.nodes <= batch.last_recorded])
        for at, (node, offered, reply) in enumerate(zip(batch.nodes.tolist(), batch.offered, replies, strict=True)):
            if reply is not None:
                rows.append({"node": node, "offered": offered} | reply)
            if reply is not None and at < len(recorded):
                rows[-1]["transcript"] = transcript_bytes(
                    each for each in model.history if each.subject == recorded[at]
                )
        part = pa.Table.from_pylist(rows, PART)
        if rows:  # named by its nodes, so that a batch which is run twice leaves one part
            write_whole(self.parts / f"{rows[0]['node']}-{rows[-1]['node']}.parquet", parquet_bytes(part))
        return part
