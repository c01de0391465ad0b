"""What is read of each text. The stored text never changes: a shard of its own holds what differs from it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gclr.io.arrays import array, table_of
from gclr.io.graph import Cleaned, Graph
from gclr.io.readers.graph_tables import long_hashes
from gclr.io.shards import Shards, node_blocks
from gclr.stages.runner import Stages
from gclr.views.boilerplate import MARK_COLUMNS, Boilerplate
from gclr.views.markup import MAY_HAVE_MARKUP, plain
from gclr.views.non_answers import is_non_answer

_FITTED_NODES = 20_000


def find_boilerplate(stages: Stages, graph: Graph) -> Boilerplate:
    def fit() -> Boilerplate:
        nodes = graph.first(_FITTED_NODES)
        blocks = (graph.nodes.take(nodes[rows], "text")["text"] for rows in node_blocks(len(nodes)))
        return Boilerplate.fit(text for block in blocks for text in _plain(block))

    return stages.once("boilerplate", Boilerplate, fit)


def clean(stages: Stages, graph: Graph, boilerplate: Boilerplate | None) -> Graph:
    """With None, the texts are read as they are."""
    shards = stages.shards("cleaned", graph.sharding)
    reports = stages.run("clean the texts", _Clean(graph, boilerplate, shards), graph.sharding)
    return replace(graph, cleaned=Cleaned(shards, **sum(map(Counter, reports), Counter[str]())))


@dataclass(frozen=True)
class _Clean:
    graph: Graph
    boilerplate: Boilerplate | None
    cleaned: Shards

    def __call__(self, shard: int) -> dict[str, int]:
        own = self.graph.nodes.read(shard, "text", "has_text", "content")
        table = pa.concat_tables(self._cleaned(own[rows]) for rows in node_blocks(len(own)))
        self.cleaned.write(shard, table)
        return {
            "with_markup": len(own) - table["plain"].null_count,
            "with_boilerplate": len(own) - table["clean"].null_count,
            "non_answers": (array(table, "is_empty") & array(own, "has_text")).sum(),
        }

    def _cleaned(self, own: pa.Table) -> pa.Table:
        stored, boilerplate = own["text"].to_pylist(), self.boilerplate
        without_markup = stored if boilerplate is None else _plain(own["text"])
        read, marks = list(without_markup), np.empty((len(stored), MARK_COLUMNS), np.float16)
        if boilerplate and boilerplate.passages:
            for row, text in enumerate(without_markup):
                read[row], marks[row] = boilerplate.strip(text)
        keys = long_hashes([text.strip().lower().encode() for text in without_markup])
        columns = {
            "plain": _changed(stored, without_markup),
            "clean": _changed(without_markup, read),
            "key": array(own, "content") if self.graph.embedding_width else keys,
            "is_empty": np.array(list(map(is_non_answer, read)), bool) if boilerplate else ~array(own, "has_text"),
        }
        return table_of(columns | ({"marks": marks} if boilerplate and boilerplate.passages else {}))


def _plain(texts: pa.ChunkedArray) -> list[str]:
    is_marked = pc.match_substring_regex(texts, MAY_HAVE_MARKUP).to_pylist()
    return [plain(text) if marked else text for text, marked in zip(texts.to_pylist(), is_marked, strict=True)]


def _changed(before: list[str], after: list[str]) -> pa.Array:
    return pa.array([None if new == old else new for old, new in zip(before, after, strict=True)], pa.large_string())
