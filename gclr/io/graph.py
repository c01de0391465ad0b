"""The graph that every command works on: a manifest of shards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from gclr.io.arrays import array, sparse
from gclr.io.shards import Sharding, Shards, node_blocks

Nodes = Sequence[int] | np.ndarray


@dataclass(frozen=True)
class EdgeCounts:
    """What became of the rows of the edge table."""

    kept: int = 0
    unknown_id: int = 0
    self_loops: int = 0
    repeated: int = 0
    weightless: int = 0
    shared_ends: int = 0  # those whose other end has no text, and joins the documents that share it


@dataclass(frozen=True)
class Cleaned:
    """`shards` has `plain` (without markup) and `clean` (without boilerplate too), each null if that changed nothing;
    `key`, which copies share; `is_empty`, of a blank text or a non-answer; and perhaps `marks`, of the boilerplate.
    """

    shards: Shards
    with_markup: int = 0
    with_boilerplate: int = 0
    non_answers: int = 0


@dataclass(frozen=True)
class Graph:
    """Nodes are numbered in the order of a hash of their content. So the order of the input's rows cannot matter, and
    any run of numbers, such as the first thousand, is a random sample.

    `nodes` has `id`, `text`, the input's `row`, `label` and `split` (places among the names, or -1), `has_text`,
    `text_hash`, `by`, `content` (a longer hash, of the embedding too) and perhaps `embedding`.
    `links` has `neighbours` with their weights: symmetric, and without self-loops; and `hubs`, the hashes of the ids
    without a row that a node has edges to.
    """

    nodes: Shards
    links: Shards
    digest: str  # of the content, whatever files it came in
    edge_counts: EdgeCounts
    mean_weight: float = 1.0
    label_names: Sequence[str] = ()
    split_names: Sequence[str] = ()
    embedding_width: int = 0
    id_dtype: str | None = None  # of a caller's whole numbers, in which results give the ids back
    outsiders: int = 0  # nodes of a stored run, which links may lead to; they are numbered after these
    cleaned: Cleaned | None = None

    def __len__(self) -> int:
        return self.sharding.node_count

    @property
    def sharding(self) -> Sharding:
        return self.nodes.sharding

    def first(self, count: int) -> np.ndarray:
        return np.arange(min(count, len(self)))

    def column(self, name: str, nodes: Nodes) -> np.ndarray:
        return array(self.nodes.take(np.asarray(nodes), name), name)

    def ids(self, nodes: Nodes) -> list[str]:
        return self.nodes.take(np.asarray(nodes), "id")["id"].to_pylist()

    def texts(self, nodes: Nodes) -> list[str]:
        """Without markup and boilerplate."""
        return self._texts(nodes, "clean", "plain")

    def shown(self, nodes: Nodes, characters: int) -> list[str]:
        """For a model that reads that many. What recurs may be what it is asked about, so it stays if there is room."""
        whole = self._texts(nodes, "plain")
        if self.cleaned is None or not self.cleaned.with_boilerplate:
            return whole
        return [own if len(own) <= characters else less for own, less in zip(whole, self.texts(nodes), strict=True)]

    def cleaned_column(self, name: str, nodes: Nodes) -> np.ndarray:
        assert self.cleaned is not None
        return array(self.cleaned.shards.take(np.asarray(nodes), name), name)

    def stream(self, nodes: Nodes) -> Iterator[str]:
        """Their texts, few at a time."""
        for rows in node_blocks(len(nodes)):
            yield from self.texts(nodes[rows])

    def with_text(self, count: int) -> np.ndarray:
        """A sample of the nodes whose text is not blank."""
        found = np.array([], int)
        for shard in self.sharding:
            found = np.append(found, self.sharding.nodes(shard)[array(self.nodes.read(shard, "has_text"), "has_text")])
            if len(found) >= count:
                break
        return found[:count]

    def are_linked(self, nodes: Nodes) -> np.ndarray:
        return pc.list_value_length(self.links.take(np.asarray(nodes), "neighbours")["neighbours"]).to_numpy() > 0

    def adjacency(self, nodes: Nodes) -> sp.csr_array:
        """[these nodes, all nodes], with a mean weight of 1 over the graph."""
        return self._weighted(sparse(self.links.take(np.asarray(nodes)), "neighbours", len(self) + self.outsiders))

    def adjacency_of(self, shard: int) -> sp.csr_array:
        return self._weighted(sparse(self.links.read(shard), "neighbours", len(self) + self.outsiders))

    def kept_open(self) -> "Graph":
        cleaned = self.cleaned and replace(self.cleaned, shards=replace(self.cleaned.shards, opened={}))
        return replace(
            self, nodes=replace(self.nodes, opened={}), links=replace(self.links, opened={}), cleaned=cleaned
        )

    def describe(self) -> str:
        counts = self.edge_counts
        reasons = {
            "to unknown ids": counts.unknown_id,
            "self-loops": counts.self_loops,
            "of weight 0": counts.weightless,
        }
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        merged = f" Repeated edges merged: {counts.repeated:,}." if counts.repeated else ""
        shared = f" Edges to ids without a text, which link the documents that share one: {counts.shared_ends:,}."
        size = f"{len(self):,} nodes, {counts.kept:,} links" if counts.kept else f"{len(self):,} documents, no links"
        return f"{size}.{shared * bool(counts.shared_ends)}{merged}" + (
            f" Edges dropped: {dropped}." if dropped else ""
        )

    def _texts(self, nodes: Nodes, *versions: str) -> list[str]:
        texts, cleaned = self.nodes.take(np.asarray(nodes), "text")["text"], self.cleaned
        if cleaned and (cleaned.with_markup or cleaned.with_boilerplate):
            texts = pc.coalesce(*cleaned.shards.take(np.asarray(nodes), *versions).columns, texts)
        return texts.to_pylist()

    def _weighted(self, links: sp.csr_array) -> sp.csr_array:
        links.data /= np.float32(self.mean_weight)
        return links


def nearest_in_turn(links: sp.csr_array, nodes: np.ndarray, most: int) -> sp.csr_array:
    """A random `most` neighbours of each node: those whose numbers follow its own. A graph that grows keeps most."""
    degree = np.diff(links.indptr)
    rows = np.repeat(np.arange(len(nodes)), degree)
    order = np.lexsort(((links.indices - nodes[rows]) % links.shape[1], rows))
    kept = order[np.arange(len(rows)) - links.indptr[rows] < most]
    starts = np.concatenate([[0], degree.clip(max=most).cumsum()])
    return sp.csr_array((links.data[kept], links.indices[kept], starts), links.shape)
