"""What each cluster looks like: its keywords and its most typical nodes."""

from dataclasses import dataclass

import numpy as np

from gclr.evidence.beliefs import Beliefs
from gclr.io.graph import Graph
from gclr.views.keywords import distinctive_keywords, keyword_source
from gclr.views.kmeans import kmeans

_EXAMPLES = 5
_SAMPLE = 400  # members read, of each cluster


@dataclass(frozen=True)
class Profile:
    keywords: tuple[str, ...]
    examples: tuple[int, ...]  # nodes, from different parts of the cluster, the largest part first
    members: tuple[int, ...] = ()  # a sample


def profile_clusters(graph: Graph, beliefs: Beliefs, embedding: np.ndarray, originals: np.ndarray) -> list[Profile]:
    """From the graph's first nodes: the `originals` among them, where a cluster has any."""
    clusters = beliefs.best
    groups = [np.flatnonzero(clusters == cluster) for cluster in range(beliefs.class_count)]
    own = (members[np.isin(members, originals)] for members in groups)
    samples = [(some if len(some) else members)[:_SAMPLE] for some, members in zip(own, groups, strict=True)]
    texts = [[keyword_source(text) for text in graph.texts(sample)] for sample in samples]
    profiles = []
    for cluster, keywords in enumerate(distinctive_keywords(texts)):
        readable = samples[cluster][np.array([bool(text.strip()) for text in texts[cluster]], bool)]
        examples = _examples(readable, beliefs.confidence, embedding)
        profiles.append(Profile(keywords, examples, tuple(readable.tolist())))
    return profiles


def _examples(members: np.ndarray, confidence: np.ndarray, embedding: np.ndarray) -> tuple[int, ...]:
    """The nodes nearest the centre alone would show one corner of the cluster, and name it too narrowly."""
    sure = members[np.argsort(-confidence[members], kind="stable")[: max(_EXAMPLES, len(members) * 2 // 3)]]
    if len(sure) <= _EXAMPLES:
        return tuple(sure.tolist())
    centres, part = kmeans(embedding[sure], _EXAMPLES, seed=0)
    distance = ((embedding[sure] - centres[part]) ** 2).sum(1)
    parts, sizes = np.unique(part, return_counts=True)
    by_size = parts[np.argsort(-sizes, kind="stable")]
    return tuple(int(sure[part == index][distance[part == index].argmin()]) for index in by_size)
