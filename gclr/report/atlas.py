"""What the page shows of the nodes: a map of a sample, a card for each class, and how the classes are linked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gclr.report.breakdown import Breakdown
from gclr.run.summary import ClassSummary
from gclr.stages.count import BORDERLINE, MAPPED_NODES, read_per_class
from gclr.views.keywords import distinctive_keywords
from gclr.views.layout import layout

_MAPPED_PER_CLASS = 5  # at the least, so that a rare class is on the map of a large graph
_SHOWN_CHARACTERS, _EXAMPLES, _LINKED_CLASSES, _MOVES = 240, 3, 3, 10
_HUES = (215, 28, 130, 355, 275, 185, 52, 320, 85, 15)
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Nodes:
    """Those that `gclr.stages.count.to_show` keeps. Classes are places in the summary's list, or -1 for none."""

    ids: Sequence[str]
    texts: Sequence[str]
    read: Sequence[str]  # without markup and boilerplate
    classes: np.ndarray
    confidence: np.ndarray
    points: np.ndarray | None  # None in a run of gclr 0.1, which kept no features
    earlier_classes: np.ndarray  # before feedback
    # Of the whole graph:
    between: np.ndarray  # the weight of the links between classes
    moves: pd.DataFrame | None  # the `count` of nodes for each `start` and `class`
    breakdown: Breakdown | None


def atlas(nodes: Nodes, classes: Sequence[ClassSummary], parents: dict[str, str]) -> dict[str, Any]:
    def surest_first(rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(-nodes.confidence[rows], kind="stable")]

    members = [np.flatnonzero(nodes.classes == place) for place in range(len(classes))]
    read = [surest_first(each[: read_per_class(len(classes))]) for each in members]
    keywords: Sequence[Any] = [each.keywords for each in classes]
    if None in keywords:
        keywords = distinctive_keywords([[nodes.read[row] for row in rows] for rows in read])
    cards = [
        {
            **each.model_dump(),
            "place": place,
            "keywords": keywords[place],
            "typical": _quoted(nodes, typical := _typical(nodes, read[place])),
            "borderline": _quoted(nodes, np.setdiff1d(surest_first(members[place])[::-1][:BORDERLINE], typical, True)),
            "links": _strongest(nodes.between[place], place, classes),
        }
        for place, each in enumerate(classes)
    ]
    groups: dict[str, list[dict[str, Any]]] = {}
    for card in sorted(cards, key=lambda each: -each["size"]):
        groups.setdefault(parents.get(card["name"], ""), []).append(card)
    by_size = dict(sorted(groups.items(), key=lambda group: -sum(card["size"] for card in group[1])))
    return {"cards": cards, "groups": by_size, "map": _map(nodes, read, classes), "moves": _moves(nodes, classes)}


def colour_of(classes: Sequence[ClassSummary]) -> Callable[[int], str]:
    """By its place. The largest classes, which the charts show, get those that differ most."""
    ranks = np.argsort(np.argsort([-each.size for each in classes], kind="stable")).tolist()

    def colour(place: int) -> str:
        turn, at = divmod(ranks[place], len(_HUES))
        return (
            "#999" if place < 0 else f"hsl({_HUES[at] + 13 * turn} {35 if at > 8 else 70}% {(46, 64, 32)[turn % 3]}%)"
        )

    return colour


def _typical(nodes: Nodes, surest_first: np.ndarray) -> np.ndarray:
    sure = surest_first[: max(_EXAMPLES, len(surest_first) // 2)]
    if nodes.points is not None and len(sure):
        sure = sure[np.argsort(-nodes.points[sure] @ nodes.points[surest_first].mean(0), kind="stable")]
    return sure[:_EXAMPLES]


def _quoted(nodes: Nodes, rows: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"id": nodes.ids[row], "text": " ".join(nodes.texts[row][:_SHOWN_CHARACTERS].split()), "confidence": sure}
        for row, sure in zip(rows, nodes.confidence[rows].astype(float).round(2).tolist(), strict=True)
    ]


def _strongest(weights: np.ndarray, own: int, classes: Sequence[ClassSummary]) -> dict[str, Any] | None:
    """The shares of a class's link ends that stay inside, and that go to the classes it is most linked to."""
    if not weights.any():
        return None
    shares = weights / weights.sum()
    others = [at for at in np.argsort(-shares, kind="stable") if at != own and shares[at] >= _LEAST_SHARE][
        :_LINKED_CLASSES
    ]
    return {
        "inside": shares[own],
        "others": [{"place": at, "name": classes[at].name, "share": shares[at]} for at in others],
    }


def _map(nodes: Nodes, read: Sequence[np.ndarray], classes: Sequence[ClassSummary]) -> dict[str, Any] | None:
    if nodes.points is None:
        return None
    rows = np.union1d(
        np.arange(min(len(nodes.ids), MAPPED_NODES)), np.concatenate([each[:_MAPPED_PER_CLASS] for each in read])
    )
    earlier = nodes.classes if nodes.moves is None else nodes.earlier_classes
    facts = zip(
        _quoted(nodes, rows),
        layout(nodes.points[rows]).round(4).tolist(),
        nodes.classes[rows].tolist(),
        earlier[rows].tolist(),
        strict=True,
    )
    return {
        "names": [each.name for each in classes],
        "colours": list(map(colour_of(classes), range(len(classes)))),
        "nodes": [quoted | {"x": x, "y": y, "class": now, "earlier": before} for quoted, (x, y), now, before in facts],
    }


def _moves(nodes: Nodes, classes: Sequence[ClassSummary]) -> list[tuple[str, str, int]]:
    """The commonest changes of class since the start."""
    if (moves := nodes.moves) is None:
        return []
    moved = moves[(moves["start"] != moves["class"]) & (moves["class"] >= 0)].nlargest(_MOVES, "count")
    return [
        (classes[start].name, classes[now].name, count)
        for start, now, count in moved[["start", "class", "count"]].values
    ]
