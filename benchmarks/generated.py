"""Generated graphs with planted classes, and real graphs with their links spoilt."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from gclr.views.neighbours import undirected

_SUBTOPICS, _SIDE_TOPICS, _WORDS_PER_TOPIC, _COMMON_WORDS = 4, 6, 60, 1500
_ROWS_PER_PART = 100_000


@dataclasses.dataclass(frozen=True)
class SmallGraph:
    """One in memory, whose nodes are its rows."""

    ids: list[str]
    texts: list[str]
    adjacency: sp.csr_array
    given_labels: list[Any]

    def __len__(self) -> int:
        return len(self.ids)

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        sources, targets = self.adjacency.nonzero()
        nodes = pd.DataFrame({"id": self.ids, "text": self.texts, "label": self.given_labels})
        return nodes, pd.DataFrame({"src": nodes.id[sources].array, "dst": nodes.id[targets].array})


def planted_graph(
    nodes: int = 2500,
    classes: int = 8,
    words: int = 40,
    fuzziness: float = 0.2,
    homophily: float = 0.7,
    links_per_node: int = 3,
    seed: int = 0,
) -> SmallGraph:
    """Classes of uneven size, each with subtopics, crossed by side topics that have nothing to do with them.

    `fuzziness` is the mean share of a node's topical words that come from a second class. `homophily` is the chance
    that a link is drawn within the class, and otherwise at random.
    """
    random = np.random.default_rng(seed)
    labels = _labels(nodes, classes, random)
    texts, sources = _texts(labels, classes, words, fuzziness, random), np.repeat(np.arange(nodes), links_per_node)
    adjacency = undirected(sources, _Linker(labels, classes).targets(sources, homophily, random), nodes)
    return SmallGraph(list(map(str, range(nodes))), texts, adjacency, [f"class {label}" for label in labels])


def planted_parts(nodes: int, classes: int, links_per_node: int = 10) -> Iterator[tuple[pa.Table, pa.Table]]:
    """The same kind of graph, of any size: some rows of its nodes table, and the edges that leave them."""
    random = np.random.default_rng(0)
    labels = _labels(nodes, classes, random)
    linker, names = _Linker(labels, classes), pa.array([f"class {at}" for at in range(classes)])
    for rows in np.array_split(np.arange(nodes), -(-nodes // _ROWS_PER_PART)):
        texts, sources = _texts(labels[rows], classes, 40, 0.2, random), rows.repeat(links_per_node)
        ids, *ends = (
            pa.array(each).cast(pa.string()) for each in (rows, sources, linker.targets(sources, 0.7, random))
        )
        yield pa.table({"id": ids, "text": texts, "label": names.take(labels[rows])}), pa.table(ends, ["src", "dst"])


def _labels(nodes: int, classes: int, random: np.random.Generator) -> np.ndarray:
    shares = 1 / np.arange(2, classes + 2)
    return random.choice(classes, nodes, p=shares / shares.sum())


def _texts(labels: np.ndarray, classes: int, words: int, fuzziness: float, random: np.random.Generator) -> list[str]:
    nodes = len(labels)
    second = (labels + random.integers(1, min(3, classes), nodes)) % classes
    subtopic, side = random.integers(_SUBTOPICS, size=nodes), random.integers(_SIDE_TOPICS, size=nodes)

    strays = random.random((nodes, words)) < random.beta(4 * fuzziness + 1e-9, 4 * (1 - fuzziness), (nodes, 1))
    source = np.where(strays, second[:, None], labels[:, None])
    kind = random.choice(4, (nodes, words), p=[0.16, 0.14, 0.1, 0.6])
    rank = (_WORDS_PER_TOPIC * random.random((nodes, words)) ** 2).astype(int)
    common = (_COMMON_WORDS * random.random((nodes, words)) ** 2).astype(int)

    stems = [f"class{at}w" for at in range(classes)]
    stems += [f"sub{at}x{part}w" for at in range(classes) for part in range(_SUBTOPICS)]
    stems += [f"side{at}w" for at in range(_SIDE_TOPICS)]
    vocabulary = [f"{stem}{at}" for stem in stems for at in range(_WORDS_PER_TOPIC)]
    topics = (source, classes + source * _SUBTOPICS + subtopic[:, None], classes * (1 + _SUBTOPICS) + side[:, None])
    chosen = np.where(kind == 3, len(vocabulary) + common, np.choose(kind % 3, topics) * _WORDS_PER_TOPIC + rank)
    vocabulary += [f"common{at}" for at in range(_COMMON_WORDS)]
    return [" ".join(map(vocabulary.__getitem__, row.tolist())) for row in chosen]


class _Linker:
    def __init__(self, labels: np.ndarray, classes: int) -> None:
        self._labels, self._sizes = labels, np.bincount(labels, minlength=classes)
        self._by_class = np.argsort(labels, kind="stable")

    def targets(self, sources: np.ndarray, homophily: float, random: np.random.Generator) -> np.ndarray:
        own, sizes = self._labels[sources], self._sizes
        within = self._by_class[(sizes.cumsum() - sizes)[own] + random.integers(sizes[own])]
        is_within = random.random(len(sources)) < homophily
        return np.where(is_within, within, random.integers(len(self._labels), size=len(sources)))


def without_links(graph: SmallGraph) -> SmallGraph:
    return _relinked(graph, np.array([], int), np.array([], int))


def with_shuffled_links(graph: SmallGraph, seed: int = 0) -> SmallGraph:
    """The same shape of graph, with the nodes dealt to it at random."""
    place = np.random.default_rng(seed).permutation(len(graph))
    sources, targets = graph.adjacency.nonzero()
    return _relinked(graph, place[sources], place[targets])


def with_hubs(graph: SmallGraph, community_size: int = 200, hubs: int = 6, seed: int = 0) -> SmallGraph:
    """Like web sites: communities that mix all classes, in which each node links to two hubs of other classes."""
    random = np.random.default_rng(seed)
    labels = np.asarray(graph.given_labels)
    pairs = []
    for community in np.array_split(random.permutation(len(graph)), max(1, len(graph) // community_size)):
        for spoke in community[hubs:]:
            unlike = community[:hubs][labels[community[:hubs]] != labels[spoke]]
            pairs += [(spoke, hub) for hub in random.permutation(unlike)[:2]]
    return _relinked(graph, *np.array(pairs).T)


def _relinked(graph: SmallGraph, sources: np.ndarray, targets: np.ndarray) -> SmallGraph:
    adjacency = undirected(sources, targets, len(graph))
    return dataclasses.replace(graph, adjacency=adjacency)
