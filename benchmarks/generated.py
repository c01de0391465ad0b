"""Generated graphs with planted classes, and real graphs with their links spoilt."""

import dataclasses

import numpy as np

from gclr.io.graph import EdgeCounts, Graph, undirected
from gclr.io.texts import Texts

_SUBTOPICS, _SIDE_TOPICS, _WORDS_PER_TOPIC, _COMMON_WORDS = 4, 6, 60, 1500


def planted_graph(
    nodes: int = 2500,
    classes: int = 8,
    words: int = 40,
    fuzziness: float = 0.2,
    homophily: float = 0.7,
    links_per_node: int = 3,
    seed: int = 0,
) -> Graph:
    """Classes of uneven size, each with subtopics, crossed by side topics that have nothing to do with them.

    `fuzziness` is the mean share of a node's topical words that come from a second class. `homophily` is the chance
    that a link is drawn within the class, and otherwise at random.
    """
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(2, classes + 2)
    labels = random.choice(classes, nodes, p=shares / shares.sum())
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

    sources = np.repeat(np.arange(nodes), links_per_node)
    by_class, sizes = np.argsort(labels, kind="stable"), np.bincount(labels, minlength=classes)
    within = by_class[(sizes.cumsum() - sizes)[labels[sources]] + random.integers(sizes[labels[sources]])]
    targets = np.where(random.random(len(sources)) < homophily, within, random.integers(nodes, size=len(sources)))
    adjacency = undirected(sources, targets, nodes)
    return Graph(
        ids=[str(node) for node in range(nodes)],
        text=Texts(" ".join(map(vocabulary.__getitem__, row.tolist())) for row in chosen),
        adjacency=adjacency,
        edge_counts=EdgeCounts(adjacency.nnz // 2),
        given_labels=[f"class {label}" for label in labels],
    )


def without_links(graph: Graph) -> Graph:
    return _relinked(graph, np.array([], int), np.array([], int))


def with_shuffled_links(graph: Graph, seed: int = 0) -> Graph:
    """The same shape of graph, with the nodes dealt to it at random."""
    place = np.random.default_rng(seed).permutation(len(graph))
    sources, targets = graph.adjacency.nonzero()
    return _relinked(graph, place[sources], place[targets])


def with_hubs(graph: Graph, community_size: int = 200, hubs: int = 6, seed: int = 0) -> Graph:
    """Like web sites: communities that mix all classes, in which each node links to two hubs of other classes."""
    random = np.random.default_rng(seed)
    labels = np.asarray(graph.given_labels)
    pairs = []
    for community in np.array_split(random.permutation(len(graph)), max(1, len(graph) // community_size)):
        for spoke in community[hubs:]:
            unlike = community[:hubs][labels[community[:hubs]] != labels[spoke]]
            pairs += [(spoke, hub) for hub in random.permutation(unlike)[:2]]
    return _relinked(graph, *np.array(pairs).T)


def _relinked(graph: Graph, sources: np.ndarray, targets: np.ndarray) -> Graph:
    adjacency = undirected(sources, targets, len(graph))
    return dataclasses.replace(graph, adjacency=adjacency, edge_counts=EdgeCounts(adjacency.nnz // 2))
