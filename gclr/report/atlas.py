"""What the page shows of the nodes: a map of a sample, a card for each class, and how the classes are linked."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from gclr.views.keywords import KEYWORD_CHARACTERS, distinctive_keywords
from gclr.views.layout import layout
from gclr.views.linalg import row_sample

MAPPED_NODES = 5000
_MAPPED_PER_CLASS = 5  # at the least, so that a rare class is on the map of a large graph
_SHOWN_CHARACTERS, _EXAMPLES, _LINKED_CLASSES, _MOVES = 240, 3, 3, 10
_LEAST_SHARE = 0.005
_READ_PER_CLASS, _READ_IN_ALL = 200, 20_000


@dataclass(frozen=True)
class Nodes:
    """Classes are places in the summary's list, or -1 for none."""

    ids: Sequence[str]
    texts: Callable[[np.ndarray], Iterable[str]]
    classes: np.ndarray
    confidence: np.ndarray
    adjacency: sp.csr_array
    points: np.ndarray | None  # None in a run of gclr 0.1, which kept no features
    earlier_classes: np.ndarray | None = None  # before feedback


def atlas(nodes: Nodes, classes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    order = np.lexsort((-nodes.confidence, nodes.classes))
    starts = np.searchsorted(nodes.classes[order], np.arange(len(classes) + 1))
    members = [order[first:last] for first, last in itertools.pairwise(starts)]  # the surest first
    read = [each[row_sample(len(each), min(_READ_PER_CLASS, _READ_IN_ALL // len(classes)))] for each in members]
    keywords = [each.get("keywords") for each in classes]
    if None in keywords:
        keywords = list(distinctive_keywords([[text[:KEYWORD_CHARACTERS] for text in nodes.texts(r)] for r in read]))
    links = _links_between(nodes, len(classes))
    cards = [
        {
            **each,
            "place": place,
            "keywords": keywords[place],
            "typical": _quoted(nodes, typical := _typical(nodes, read[place])),
            "borderline": _quoted(
                nodes, np.array([n for n in members[place][::-1][:_EXAMPLES] if n not in typical], int)
            ),
            "links": _strongest(links[[place]].toarray()[0], place, classes),
        }
        for place, each in enumerate(classes)
    ]
    return {"cards": cards, "map": _map(nodes, read, classes), "moves": _moves(nodes, classes)}


def _typical(nodes: Nodes, surest_first: np.ndarray) -> np.ndarray:
    sure = surest_first[: max(_EXAMPLES, len(surest_first) // 2)]
    if nodes.points is not None and len(sure):
        sure = sure[np.argsort(-nodes.points[sure] @ nodes.points[surest_first].mean(0), kind="stable")]
    return sure[:_EXAMPLES]


def _quoted(nodes: Nodes, rows: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"id": nodes.ids[row], "text": " ".join(text[:_SHOWN_CHARACTERS].split()), "confidence": round(float(sure), 2)}
        for row, text, sure in zip(rows, nodes.texts(rows), nodes.confidence[rows], strict=True)
    ]


def _links_between(nodes: Nodes, class_count: int) -> sp.csr_array:
    rows = np.flatnonzero(nodes.classes >= 0)
    member = sp.csr_array(
        (np.ones(len(rows), np.float32), (rows, nodes.classes[rows])), (len(nodes.classes), class_count)
    )
    return sp.csr_array(member.T @ (nodes.adjacency @ member))


def _strongest(weights: np.ndarray, own: int, classes: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """The shares of a class's link ends that stay inside, and that go to the classes it is most linked to."""
    if not weights.any():
        return None
    shares = weights / weights.sum()
    others = [at for at in np.argsort(-shares, kind="stable") if at != own and shares[at] >= _LEAST_SHARE][
        :_LINKED_CLASSES
    ]
    return {
        "inside": shares[own],
        "others": [{"place": at, "name": classes[at]["name"], "share": shares[at]} for at in others],
    }


def _map(nodes: Nodes, read: Sequence[np.ndarray], classes: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    if nodes.points is None:
        return None
    rows = np.union1d(
        row_sample(len(nodes.ids), MAPPED_NODES), np.concatenate([each[:_MAPPED_PER_CLASS] for each in read])
    )
    earlier = nodes.classes if nodes.earlier_classes is None else nodes.earlier_classes
    facts = zip(
        _quoted(nodes, rows),
        layout(nodes.points[rows]).round(4).tolist(),
        nodes.classes[rows].tolist(),
        earlier[rows].tolist(),
        strict=True,
    )
    return {
        "names": [each["name"] for each in classes],
        "nodes": [quoted | {"x": x, "y": y, "class": now, "earlier": before} for quoted, (x, y), now, before in facts],
    }


def _moves(nodes: Nodes, classes: Sequence[dict[str, Any]]) -> list[tuple[str, str, int]]:
    """The commonest changes of class since the start."""
    if nodes.earlier_classes is None:
        return []
    pairs = np.stack([nodes.earlier_classes, nodes.classes], axis=1)
    moves, counts = np.unique(pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs >= 0).all(1)], axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOVES]
    return [(classes[moves[at, 0]]["name"], classes[moves[at, 1]]["name"], int(counts[at])) for at in commonest]
