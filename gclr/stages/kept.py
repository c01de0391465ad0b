"""The views of a finished run's nodes, made again from what it kept of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from gclr.evidence.model import Model
from gclr.evidence.sets import are_same
from gclr.io.arrays import conformed, with_columns
from gclr.io.shards import Shards, in_order
from gclr.stages.columns import CANDIDATES, KEPT_CLASSES
from gclr.stages.features import features_in
from gclr.stages.runner import Stages
from gclr.stages.views import ViewShards, on_views, views_in
from gclr.views.views import Viewer, Views
from gclr.views.wording import Wording

Result = TypeVar("Result")


class Vectors(Protocol):
    def take(self, nodes: np.ndarray) -> pa.Table: ...


@dataclass(frozen=True)
class KeptVectors:
    """As `ViewShards.kept` gave them. Up to format 4, a run kept only the joined features and those over links."""

    vectors: Shards
    over_links: Mapping[str, tuple[Shards, str]]  # the shards and the column of each
    places: np.ndarray | None = None  # of each node in those shards, if they have another order

    def take(self, nodes: np.ndarray) -> pa.Table:
        nodes = nodes if self.places is None else self.places[nodes]
        rows = self.vectors.take(nodes)
        more = {name: shards.take(nodes, column)[column] for name, (shards, column) in self.over_links.items()}
        if "degree" not in rows.column_names:
            more["degree"] = np.full(len(nodes), bool(more), np.float32)
        return with_columns(rows, more) if more else rows


@dataclass(frozen=True)
class NewAndOld:
    """An update's nodes, and then those of its run."""

    new: Shards
    old: Vectors

    def take(self, nodes: np.ndarray) -> pa.Table:
        is_new = nodes < (count := self.new.sharding.node_count)
        old = self.old.take(nodes[~is_new] - count)
        new = conformed(self.new.take(nodes[is_new]), old.schema)
        return in_order([(new, np.flatnonzero(is_new)), (old, np.flatnonzero(~is_new))])


@dataclass(frozen=True)
class KeptViews:
    vectors: Vectors
    count: int
    viewer: Viewer
    wording: Wording | None
    stages: Stages | None  # which stay with the driver

    @property
    def link_weight(self) -> float:
        return self.viewer.link_weight

    def __len__(self) -> int:
        return self.count

    def rows(self, nodes: np.ndarray) -> pa.Table:
        rows = self.vectors.take(nodes)
        return with_columns(rows, vars(self.viewer.anchors.look_up(features_in(rows))))

    def take(self, nodes: np.ndarray) -> Views:
        return views_in(self.rows(nodes), self.viewer, self.wording)

    def map(
        self, function: Callable[[Views, Any], Result], tasks: Sequence[tuple[np.ndarray, Any]]
    ) -> Iterator[tuple[int, Result]]:
        assert self.stages is not None
        return self.stages.map("sum answers", partial(on_views, function, replace(self, stages=None).take), tasks)


@dataclass(frozen=True, kw_only=True)
class UpdateShards(ViewShards):
    """Those of an update's nodes. The numbers after these are its run's."""

    both: KeptViews

    def rows(self, nodes: np.ndarray) -> pa.Table:
        return self.both.rows(nodes)


def compare(before: Model, after: Model, is_multi_label: bool, views: Views, _: object) -> dict[str, np.ndarray]:
    """What the later model says of some nodes, and whether the earlier one says the same."""
    beliefs = after.beliefs(views, KEPT_CLASSES)
    sets, confidence = beliefs.decided(is_multi_label)
    is_moved = ~are_same(sets, before.beliefs(views, KEPT_CLASSES).decided(is_multi_label)[0])
    likeliest = {"candidates": beliefs.classes[:, :CANDIDATES], "probabilities": beliefs.probabilities[:, :CANDIDATES]}
    return {"sets": sets, "confidence": confidence, "is_moved": is_moved, **likeliest}
