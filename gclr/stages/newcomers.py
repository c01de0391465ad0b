"""The stages of `assign`: which documents a stored run knows, and the views and labels of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Model
from gclr.io.arrays import array, conformed, lists_of, named, places_in, table_of
from gclr.io.exchange import Exchange
from gclr.io.graph import Graph
from gclr.io.node_files import OPENING_CHARACTERS
from gclr.io.parquet_rows import ParquetRows
from gclr.io.shards import Sharding, Shards, in_order
from gclr.settings.method import METHOD
from gclr.stages.columns import KEPT_CLASSES
from gclr.stages.empty import are_empty
from gclr.stages.executor import Needs
from gclr.stages.link import MEMBERS, send_members
from gclr.stages.runner import Stages
from gclr.stages.scan import send_by_id
from gclr.stages.smooth import diffuse_shards, to_anchors, write_walk
from gclr.stages.views import ViewShards
from gclr.stages.write import with_parents

_COPIED = ("label", "confidence", "source", "cluster", "labels")
_PAIRS = pa.schema({"node": pa.int32(), "old": pa.int32()})
_TEXTS = pa.schema({"id": pa.large_string(), "node": pa.int32(), "confidence": pa.float64()})  # the id is the text


@dataclass(frozen=True)
class OldNodes:
    """Those of the stored run."""

    trace: ParquetRows
    vectors: Shards | None  # None for a run of gclr 0.1
    assignments: ParquetRows
    sharding: Sharding

    @property
    def needs(self) -> Needs:
        return Needs([self.assignments.files[0]])

    def rows(self, nodes: np.ndarray) -> np.ndarray:
        return array(self.trace.take(nodes, "row"), "row") if "row" in self.trace.schema.names else nodes

    def index(self, stages: Stages, by_id: Exchange, first: int) -> None:
        stages.run("index the run's ids", partial(self._index, by_id, first), self.sharding, self.needs)

    def share_ends(self, stages: Stages, by_hub: Exchange, first: int) -> None:
        if "hubs" in self.trace.schema.names:
            stages.run("find the run's hubs", partial(self._share_ends, by_hub, first), self.sharding, self.needs)

    def _share_ends(self, by_hub: Exchange, first: int, shard: int) -> None:
        lists = self.trace.take(nodes := self.sharding.nodes(shard), "hubs")["hubs"]
        members = first + nodes.repeat(pc.list_value_length(lists).to_numpy())
        columns = [pc.list_flatten(lists), members, np.ones(len(members)), np.full(len(members), False)]
        send_members(by_hub, f"old-{shard}", pa.table(columns, MEMBERS.names))

    def _index(self, by_id: Exchange, first: int, shard: int) -> None:
        nodes = self.sharding.nodes(shard)
        index = {
            "id": self.trace.take(nodes, "id")["id"],
            "node": first + nodes,
            "is_blank": np.full(len(nodes), False),
        }
        send_by_id(by_id, f"old-{shard}", pa.table(index), "id")


def find_known(stages: Stages, graph: Graph, by_id: Exchange, old: OldNodes, by_text: bool) -> tuple[Shards, int, int]:
    """`former`: the old node of each document's id. `same`: that, if its text is the same. `row`: the row whose
    assignment it keeps. Or -1.

    With `by_text`, one without links keeps that of the surest old node with its text. Also returns how many
    documents are new, and how many of those need a prediction.
    """
    shards, partitions = graph.sharding, range(by_id.partition_count)
    same_id, same_text = (stages.exchange(name, len(shards), _PAIRS) for name in ("same-id", "same-text"))
    texts, known = stages.exchange("texts", len(partitions), _TEXTS), stages.shards("known", shards)
    stages.run("match ids", partial(_match_ids, graph, by_id, same_id), partitions)
    if by_text:
        stages.run("send new texts", partial(_send_new_texts, graph, texts), shards)
        stages.run("send old texts", _SendOldTexts(graph, old, texts), old.sharding, old.needs)
        stages.run("match texts", partial(_match_texts, graph, texts.filled(), same_text), partitions)
    counts = stages.run(
        "note the known", partial(_note, graph, old, same_id.filled(), same_text.filled(), known), shards, old.needs
    )
    stages.drop(texts, same_id, same_text)
    return known, sum(new for new, _ in counts), sum(unknown for _, unknown in counts)


def _match_ids(graph: Graph, by_id: Exchange, pairs: Exchange, partition: int) -> None:
    index = by_id.read(partition)
    new, old = (index.filter((array(index, "node") >= len(graph)) == is_old) for is_old in (False, True))
    _send_pairs(graph, pairs, partition, new, old.set_column(1, "node", pc.subtract(old["node"], len(graph))))


def _match_texts(graph: Graph, texts: Exchange, pairs: Exchange, partition: int) -> None:
    rows = texts.read(partition).sort_by([("confidence", "descending"), ("node", "ascending")])
    _send_pairs(graph, pairs, partition, rows.filter(pc.is_null(rows["confidence"])), rows.drop_null())


def _send_pairs(graph: Graph, pairs: Exchange, partition: int, new: pa.Table, old: pa.Table) -> None:
    found = pa.table({"node": new["node"], "old": old["node"].take(pc.index_in(new["id"], old["id"].combine_chunks()))})
    pairs.write(partition, found := found.drop_null(), array(found, "node") // graph.sharding.shard_nodes)


def _as_keys(text_hashes: np.ndarray, texts: pa.ChunkedArray) -> pa.Array:
    """Short hashes collide now and then."""
    openings = pc.utf8_slice_codeunits(texts.cast(pa.large_string()), 0, OPENING_CHARACTERS)
    return pc.binary_join_element_wise(
        pa.array(text_hashes).cast(pa.large_string()), openings, pa.scalar(":", pa.large_string())
    )


def _send_new_texts(graph: Graph, texts: Exchange, shard: int) -> None:
    own, nodes = graph.nodes.read(shard, "text", "text_hash", "has_text"), graph.sharding.nodes(shard)
    columns = [_as_keys(array(own, "text_hash"), own["text"]), nodes, pa.nulls(len(nodes), pa.float64())]
    is_alone = array(own, "has_text") & (np.diff(graph.adjacency_of(shard).indptr) == 0)
    send_by_id(texts, f"new-{shard}", pa.table(columns, _TEXTS.names).filter(is_alone), "id")


@dataclass(frozen=True)
class _SendOldTexts:
    """Only those whose hash a new text has."""

    graph: Graph
    old: OldNodes
    texts: Exchange

    def __call__(self, shard: int) -> None:
        assert self.old.vectors is not None
        hashes = array(self.old.vectors.read(shard, "text_hash"), "text_hash")
        is_wanted = places_in(self._new_hashes, hashes) >= 0
        nodes = self.old.sharding.nodes(shard)[is_wanted]
        keys = _as_keys(hashes[is_wanted], self.old.trace.take(nodes, "text")["text"])
        confidence = self.old.assignments.take(self.old.rows(nodes), "confidence")["confidence"]
        send_by_id(self.texts, f"old-{shard}", pa.table([keys, nodes, confidence], _TEXTS.names), "id")

    @cached_property
    def _new_hashes(self) -> np.ndarray:
        return np.unique(self.graph.nodes.whole("text_hash"))


def _note(graph: Graph, old: OldNodes, same_id: Exchange, same_text: Exchange, known: Shards, shard: int) -> list[int]:
    nodes = graph.sharding.nodes(shard)
    same, twin = np.full((2, len(nodes)), -1, np.int32)
    for found, pairs in ((same, same_id.read(shard)), (twin, same_text.read(shard))):
        found[array(pairs, "node") - nodes[0]] = array(pairs, "old")
    former = same.copy()
    if old.vectors is not None:
        named_alike = np.flatnonzero(same >= 0)
        hashes = array(old.vectors.fetch(same[named_alike], "text_hash"), "text_hash")
        same[named_alike[hashes != graph.column("text_hash", nodes[named_alike])]] = -1
    rows = np.where(same >= 0, same, twin)
    rows[rows >= 0] = old.rows(rows[rows >= 0])
    known.write(shard, {"former": former, "same": same, "row": rows})
    return [(same < 0).sum(), (rows < 0).sum()]


def over_links(
    stages: Stages, views: ViewShards, known: Shards, old: Mapping[str, tuple[Shards, str]], needs: Needs
) -> dict[str, Shards]:
    """`old` has the shards and the column of each view of the old nodes. They stand still."""
    found = {}
    for name, source in old.items():
        walk = stages.shards(f"{name}-walk", known.sharding)
        prepare = partial(_prepare_walk, views, known, source, name == "far_links", walk)
        stages.within(name).run("prepare the links", prepare, walk.sharding, needs)
        found[name] = diffuse_shards(stages, name, views.features, walk, has_inflow=True)
    return found


def _prepare_walk(
    views: ViewShards, known: Shards, old: tuple[Shards, str], is_tethered: bool, walk: Shards, shard: int
) -> None:
    count, links = len(views.graph), views.graph.adjacency_of(shard)
    same = known.whole("same")[links.indices.clip(max=count - 1)]
    others = np.where((links.indices < count) & (same >= 0), count + same, links.indices)
    links = sp.csr_array((np.ones(links.nnz, np.float32), others, links.indptr), links.shape)
    to_new, to_old = links[:, :count], links[:, count:]
    if is_tethered:
        to_old += np.float32(METHOD.tether) * to_anchors(views.surroundings.read(shard), to_old.shape[1])
    degree, (reached, places) = to_new.sum(1) + to_old.sum(1) + 1, np.unique(to_old.indices, return_inverse=True)
    to_reached = sp.csr_array((to_old.data, places, to_old.indptr), (len(degree), len(reached)))
    inflow = to_reached @ array(old[0].take(reached, old[1]), old[1]).astype(np.float32) / degree[:, None]
    write_walk(walk, shard, to_new, degree, origin_scale=np.ones(len(degree), np.float32), inflow=inflow.astype("f2"))


@dataclass(frozen=True)
class Predictor:
    """Gives new nodes their likeliest class, as a place among today's."""

    views: ViewShards
    model: Model
    places: Sequence[int]  # of the model's classes, some of which may have been merged since
    empty_place: int | None  # of the class for blank texts and non-answers
    is_multi_label: bool

    def __call__(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their labels as in `gclr.evidence.sets`, their confidence and their novelty."""
        views = self.views.take(nodes)
        merging = sp.csr_array((np.ones(len(self.places), np.float32), (range(len(self.places)), self.places)))
        kept = KEPT_CLASSES if self.is_multi_label else 1
        beliefs = Beliefs.collect(
            lambda rows: self.model.probabilities(views.take(rows)) @ merging, len(nodes), merging.shape[1], kept
        )
        if self.empty_place is not None:
            is_empty = are_empty(self.views.graph, nodes, views)
            beliefs.classes[is_empty], beliefs.probabilities[is_empty] = self.empty_place, 1
        sets, confidence = replace(beliefs, probabilities=beliefs.probabilities.clip(0, 1)).decided(self.is_multi_label)
        return sets, confidence, views.surroundings.novelty


@dataclass(frozen=True)
class Assignments:
    """The rows of `assign`'s output for some nodes."""

    graph: Graph
    known: Shards
    old: OldNodes
    predictor: Predictor | None  # None if all documents are known
    names: Sequence[str]
    numbers: Sequence[int]
    min_confidence: float
    parents: Mapping[str, str]

    def __call__(self, nodes: np.ndarray) -> pa.Table:
        known, ids = self.known.take(nodes), self.graph.nodes.take(nodes, "id")["id"].cast(pa.string())
        rows = array(known, "row")
        own = self.old.assignments.schema
        schema = pa.schema([*(own.field(name) for name in _COPIED if name in own.names), ("novelty", pa.float64())])
        parts = [(conformed(self.old.assignments.take(rows[rows >= 0]), schema), np.flatnonzero(rows >= 0))]
        if self.predictor is not None and (rows < 0).any():
            # Predicted with the others, which keep the blocks whole.
            sets, confidence, novelty = (each[rows < 0] for each in self.predictor(nodes))
            kept = np.where((confidence >= self.min_confidence)[:, None], sets, -1)
            columns = {"label": named(kept[:, 0], self.names), "labels": lists_of(kept, self.names)}
            columns |= {"confidence": confidence, "source": pa.repeat("graph", len(sets)), "novelty": novelty}
            table = table_of(columns | {"cluster": np.array(self.numbers)[sets[:, 0]]})
            parts.append((conformed(table, schema), np.flatnonzero(rows < 0)))
        table = in_order(parts)
        source = pc.if_else(array(known, "same") < 0, "graph", table["source"].cast(pa.string()))
        return with_parents(table.set_column(2, "source", source).add_column(0, "id", ids), self.parents)
