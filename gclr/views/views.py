"""What the algorithms see of a node: its own features, and those smoothed over similar texts and over the links."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from gclr.errors import GclrError
from gclr.io.graph import undirected
from gclr.settings.method import METHOD
from gclr.views.anchors import Anchors, Surroundings
from gclr.views.diffusion import diffuse
from gclr.views.features import FEATURE_COLUMNS, Features
from gclr.views.linalg import principal_axes, row_blocks, row_sample, unit_rows
from gclr.views.link_weight import link_weight
from gclr.views.wording import Likeness

COARSE_COLUMNS = 32
LINK_VIEWS = {"near_links": METHOD.over_near_links, "far_links": METHOD.over_far_links}
_FITTED_ROWS = 50_000


@dataclass(frozen=True)
class Views:
    """A row for each node, which depends on no other row of these."""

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

    def rows(self, nodes: np.ndarray | slice) -> dict[str, np.ndarray]:
        """Every view of these nodes by its name, at unit length."""
        own = self.own.kinds or {"features": self.features}
        coarse = self.diffused[:, :COARSE_COLUMNS]
        views = own | {"similar_texts": self.surroundings.smoothed, "coarse": coarse} | self.over_links
        return {name: unit_rows(view[nodes].astype(np.float32)) for name, view in views.items()}

    def coarse(self, class_count: int, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The few strongest columns of `diffused`, in which distances still mean something."""
        return unit_rows(self.diffused[nodes, : max(COARSE_COLUMNS, class_count)])


@dataclass(frozen=True)
class Viewer:
    """What was fitted to make a graph's views. With it, further nodes get theirs one by one."""

    anchors: Anchors
    link_weight: float
    centre: np.ndarray
    axes: np.ndarray

    def views_of_new(self, own: Features, links: sp.csr_array, over_links: dict[str, np.ndarray]) -> Views:
        """`links` is [new nodes, old and then new nodes]. `over_links` are the old nodes' views, which stand still."""
        around, extended = self.anchors.look_up(own), {}
        for name, old in over_links.items():
            steps, diffusion = links, LINK_VIEWS[name]
            if name == "far_links":
                steps = steps + METHOD.tether * _to_similar(own, around, links.shape[1])
            loops = sp.eye_array(*links.shape, k=len(old), dtype=np.float32)
            steps = sp.csr_array((steps + loops) / (steps.sum(1)[:, None] + 1))
            reached = np.unique(steps[:, : len(old)].indices)
            from_old, spread = steps[:, reached] @ old[reached].astype(np.float32), own.joined
            for _ in range(diffusion.steps):
                carried = from_old + steps[:, len(old) :] @ spread
                spread = diffusion.restart * own.joined + (1 - diffusion.restart) * carried
            extended[name] = spread
        return self.views(own, around, extended, np.diff(links.indptr) > 0)

    def views(
        self, own: Features, around: Surroundings, over_links: dict[str, np.ndarray], is_linked: np.ndarray
    ) -> Views:
        diffused = np.empty((len(is_linked), self.axes.shape[1]), np.float32)
        for rows in row_blocks(*diffused.shape):
            mixed = _mixed(around, over_links, self.link_weight, rows)
            diffused[rows] = unit_rows((mixed - self.centre) @ self.axes) * mixed.any(1, keepdims=True)
        by_links = np.float32(self.link_weight) * is_linked
        return Views(own, around, over_links, diffused, self.link_weight, np.maximum(around.familiarity, by_links))


@dataclass(frozen=True)
class GraphViews(Views):
    """The views of all nodes of a graph, for the methods that also read its links."""

    viewer: Viewer
    links: sp.csr_array  # as given
    blended: sp.csr_array  # the links and the pairs of similar texts, mixed by `link_weight`

    def of_rows(self, rows: np.ndarray) -> "GraphViews":
        """These nodes alone, without their links."""
        none = sp.csr_array((len(rows), len(rows)), dtype=np.float32)
        around = Surroundings(*(column[rows] for column in vars(self.surroundings).values()))
        over_links = {name: view[rows] for name, view in self.over_links.items()}
        parts = (
            self.own.of_rows(rows),
            around,
            over_links,
            self.diffused[rows],
            self.link_weight,
            self.familiarity[rows],
        )
        return GraphViews(*parts, self.viewer, none, none)


def build_views(links: sp.csr_array, own: Features, weight: float | None = None) -> GraphViews:
    """`weight` is that of the links, and is estimated unless it is given. Only a given 0 hides them from the model."""
    if not own.joined.any():
        if links.nnz == 0:
            raise GclrError("There is nothing to group by: no links, and texts that do not tell the nodes apart.")
        # Diffused noise is a spectral embedding of the links.
        own, weight = replace(own, joined=unit_rows(np.random.default_rng(0).standard_normal(own.joined.shape))), 1.0
    anchors, over_links = Anchors.fit(own), {}
    around = anchors.look_up(own)
    sources, targets = _to_similar(own, around, len(own.joined)).nonzero()
    similar = undirected(sources, targets, len(own.joined))
    if links.nnz and weight != 0:
        for name, graph in zip(LINK_VIEWS, (links, _blend(links, similar, 1.0)), strict=True):
            over_links[name] = diffuse(own.joined, graph, LINK_VIEWS[name]).astype(np.float16)
        weight = round(link_weight(links, own.joined), 2) if weight is None else weight
    else:
        weight = 0.0
    sample = _mixed(around, over_links, weight, row_sample(len(own.joined), _FITTED_ROWS))
    viewer = Viewer(anchors, weight, *principal_axes(sample, FEATURE_COLUMNS))
    views = viewer.views(own, around, over_links, np.diff(links.indptr) > 0)
    return GraphViews(**vars(views), viewer=viewer, links=links, blended=_blend(links, similar, weight))


def _mixed(
    around: Surroundings, over_links: dict[str, np.ndarray], weight: float, rows: np.ndarray | slice
) -> np.ndarray:
    by_text = around.smoothed[rows].astype(np.float32)
    if not weight:
        return by_text
    return unit_rows(weight * unit_rows(over_links["far_links"][rows].astype(np.float32)) + (1 - weight) * by_text)


def _to_similar(own: Features, around: Surroundings, width: int) -> sp.csr_array:
    """From each node that has a text to its nearest anchors."""
    similar, has_text = around.similar, own.joined.any(1)
    starts = np.concatenate([[0], np.cumsum(has_text) * similar.shape[1]])
    return sp.csr_array((np.ones(starts[-1], np.float32), similar[has_text].ravel(), starts), (len(similar), width))


def _blend(links: sp.csr_array, similar: sp.csr_array, weight: float) -> sp.csr_array:
    if weight == 0:
        return similar
    similar_weight = METHOD.tether + (1 - weight) * links.nnz / max(similar.nnz, 1)
    return sp.csr_array(weight * links + similar_weight * similar, dtype=np.float32)
