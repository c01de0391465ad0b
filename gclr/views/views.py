"""What the algorithms see of a node: its own features, and those smoothed over similar texts and over the links."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Protocol, TypeVar

import numpy as np
import scipy.sparse as sp

from gclr.io.shards import node_blocks
from gclr.settings.method import METHOD
from gclr.views.anchors import Anchors, Surroundings
from gclr.views.features import FEATURE_COLUMNS, Features
from gclr.views.linalg import principal_axes, unit_rows
from gclr.views.neighbours import undirected
from gclr.views.wording import Likeness

COARSE_COLUMNS = 32
LINK_VIEWS = {"near_links": METHOD.over_near_links, "far_links": METHOD.over_far_links}
Result = TypeVar("Result")


class ViewSource(Protocol):
    """The views of all nodes, in memory or in shards."""

    @property
    def link_weight(self) -> float: ...

    def __len__(self) -> int: ...

    def take(self, nodes: np.ndarray) -> "Views": ...

    def map(
        self, function: Callable[["Views", Any], Result], tasks: Sequence[tuple[np.ndarray, Any]]
    ) -> Iterator[tuple[int, Result]]:
        """Each task is some nodes, whose views the function gets, and its other argument. In any order."""


@dataclass(frozen=True)
class Views:
    """A row for each of some nodes, which depends on no other row of these."""

    own: Features
    surroundings: Surroundings
    over_links: dict[str, np.ndarray]  # the joined features as diffused; empty if links are absent or switched off
    diffused: np.ndarray  # principal components of the far links and the smoothed text, mixed by the links' weight
    link_weight: float
    familiarity: np.ndarray  # from 0 to 1: whether the model has anything to go by
    likeness: Likeness | None = field(default=None, kw_only=True)  # to the classes of a codebook, if there is one

    def __len__(self) -> int:
        return len(self.diffused)

    @property
    def features(self) -> np.ndarray:
        return self.own.joined

    def take(self, nodes: np.ndarray | slice) -> "Views":
        around = Surroundings(*(column[nodes] for column in vars(self.surroundings).values()))
        over_links = {name: view[nodes] for name, view in self.over_links.items()}
        parts = (self.own.of_rows(nodes), around, over_links, self.diffused[nodes], self.link_weight)
        return Views(*parts, self.familiarity[nodes], likeness=self.likeness and self.likeness.of_rows(nodes))

    def map(
        self, function: Callable[["Views", Any], Result], tasks: Sequence[tuple[np.ndarray, Any]]
    ) -> Iterator[tuple[int, Result]]:
        return enumerate(function(self.take(nodes), argument) for nodes, argument in tasks)

    def rows(self) -> dict[str, np.ndarray]:
        """Every view by its name, at unit length."""
        own = self.own.kinds or {"features": self.features}
        coarse = self.diffused[:, :COARSE_COLUMNS]
        views = own | {"similar_texts": self.surroundings.smoothed, "coarse": coarse} | self.over_links
        return {name: unit_rows(view.astype(np.float32, copy=False)) for name, view in views.items()}

    def coarse(self, class_count: int, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The few strongest columns of `diffused`, in which distances still mean something."""
        return unit_rows(self.diffused[nodes, : max(COARSE_COLUMNS, class_count)])


@dataclass(frozen=True)
class Viewer:
    """What was fitted to make a graph's views. With it, any node gets its own."""

    anchors: Anchors
    link_weight: float
    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, anchors: Anchors, weight: float, smoothed: np.ndarray, far_links: np.ndarray | None) -> "Viewer":
        return cls(anchors, weight, *principal_axes(mixed_view(smoothed, far_links, weight), FEATURE_COLUMNS))

    def views(
        self, own: Features, around: Surroundings, over_links: dict[str, np.ndarray], is_linked: np.ndarray
    ) -> Views:
        diffused, far_links = np.empty((len(is_linked), self.axes.shape[1]), np.float32), over_links.get("far_links")
        for rows in node_blocks(len(diffused)):
            mixed = mixed_view(around.smoothed[rows], None if far_links is None else far_links[rows], self.link_weight)
            diffused[rows] = unit_rows((mixed - self.centre) @ self.axes) * mixed.any(1, keepdims=True)
        by_links = np.float32(self.link_weight) * is_linked
        familiarity = np.maximum((2 - 2 * around.novelty).clip(max=1), by_links)
        return Views(own, around, over_links, diffused, self.link_weight, familiarity)


@dataclass(frozen=True)
class GraphViews(Views):
    """A sample with its links, or a whole graph that is small enough.

    The first `core` rows are the graph's first nodes. If those are not all, only some of them have their links, and
    further rows stand for the nodes that these lead to.
    """

    core: int
    links: sp.csr_array  # as given
    blended: sp.csr_array  # the links times `link_weight`, and the pairs of similar texts times `similar_weight`
    originals: np.ndarray  # the rows that have a say in what the groups are; any first few are a random sample
    similar_weight: float = 1.0

    @classmethod
    def of(
        cls, views: Views, core: int, links: sp.csr_array, originals: np.ndarray, linked_rows: int | None = None
    ) -> "GraphViews":
        parts: dict[str, Any] = _parts(views) | {"core": core, "links": links, "originals": originals}
        similar = similar_pairs(views.surroundings.similar, np.asarray(views.features.any(1)), len(views))
        if linked_rows is not None:
            similar = sp.csr_array(similar * (np.arange(len(views)) < linked_rows)[:, None])
            similar.eliminate_zeros()
        if not (weight := views.link_weight):
            return cls(**parts, blended=similar)
        similar_weight = METHOD.tether + (1 - weight) * links.nnz / max(similar.nnz, 1)
        blended = sp.csr_array(weight * links + similar_weight * similar, dtype=np.float32)
        return cls(**parts, blended=blended, similar_weight=similar_weight)

    def first(self, count: int) -> np.ndarray:
        """A random sample of the graph."""
        return np.arange(min(count, self.core))

    @classmethod
    def unlinked(cls, views: Views) -> "GraphViews":
        none = sp.csr_array((len(views), len(views)), dtype=np.float32)
        return cls(**_parts(views), core=len(views), links=none, blended=none, originals=np.arange(len(views)))


def similar_pairs(similar: np.ndarray, has_text: np.ndarray, node_count: int) -> sp.csr_array:
    """Between each of the first nodes that has a text and its nearest anchors."""
    return undirected(np.flatnonzero(has_text).repeat(similar.shape[1]), similar[has_text].ravel(), node_count)


def _parts(views: Views) -> dict[str, Any]:
    return {each.name: getattr(views, each.name) for each in fields(Views)}


def mixed_view(smoothed: np.ndarray, far_links: np.ndarray | None, weight: float) -> np.ndarray:
    by_text = smoothed.astype(np.float32)
    if far_links is None:
        return by_text
    weights = np.where(
        by_text.any(1, keepdims=True), np.float32(weight), 1
    )  # without a text, the links are all there is
    return unit_rows(weights * unit_rows(far_links.astype(np.float32)) + (1 - weights) * by_text)
