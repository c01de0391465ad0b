"""Add up what the summary and the report say of all nodes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from gclr.io.arrays import array, grouped
from gclr.io.graph import Graph
from gclr.io.shards import Shards
from gclr.stages.runner import Stages
from gclr.views.partitions import links_between

MAPPED_NODES = 5000
BORDERLINE = 3
_READ_PER_CLASS, _READ_IN_ALL = 200, 20_000
# `class` is the one that a node is shown in, and `start` that which it had before any answer.
_GROUPS = (
    ("class", "start"),
    ("given_label", "best", "has_class", "split"),
    ("given_label", "start", "split"),
    ("given_label", "start", "llm_label", "best", "split"),  # of the asked nodes
)


@dataclass(frozen=True)
class Counts:
    """Each frame has a row for each combination of some columns of the predictions, and its `count`."""

    moves: pd.DataFrame
    final: pd.DataFrame
    start: pd.DataFrame
    asked: pd.DataFrame
    between: np.ndarray  # [classes, classes]: the weight of the links
    between_at_start: np.ndarray
    shown: pd.DataFrame  # `node`, `class`, `start` and `confidence` of the nodes that the report shows
    sizes: np.ndarray  # of each class: the nodes that have it among their labels

    @property
    def unlabelled(self) -> int:
        return int(self.moves["count"][self.moves["class"] < 0].sum())


def read_per_class(class_count: int) -> int:
    return min(_READ_PER_CLASS, _READ_IN_ALL // class_count)


def to_show(nodes: pd.DataFrame, class_count: int) -> pd.DataFrame:
    """Of rows in the order of `node`: a sample for the map, and each class's first members and least sure ones."""
    kept, confidence = [np.flatnonzero(nodes["node"] < MAPPED_NODES)], nodes["confidence"].to_numpy()
    for _, members in grouped(nodes["class"].to_numpy()):
        kept += [
            members[: read_per_class(class_count)],
            members[np.argsort(confidence[members], kind="stable")[:BORDERLINE]],
        ]
    return nodes.iloc[np.unique(np.concatenate(kept))]


def count(stages: Stages, graph: Graph, predictions: Shards, class_count: int) -> Counts:
    frames = [pd.DataFrame()] * len(_GROUPS)
    between, shown = [sp.csr_array((class_count, class_count))] * 2, pd.DataFrame()
    of_shard = partial(_count, graph, predictions, class_count)
    counted, sizes = stages.map("count the labels", of_shard, list(graph.sharding)), np.zeros(class_count, int)
    for _, (own_frames, own_between, own_shown, own_sizes) in counted:
        sizes += own_sizes
        frames = [_summed(before, own) for before, own in zip(frames, own_frames, strict=True)]
        between = [total + own for total, own in zip(between, own_between, strict=True)]
        shown = to_show(pd.concat([shown, own_shown]).sort_values("node"), class_count)
    moves, final, start, asked = frames
    return Counts(moves, final, start, asked, between[0].toarray(), between[1].toarray(), shown, sizes)


def _count(
    graph: Graph, predictions: Shards, class_count: int, shard: int
) -> tuple[list[pd.DataFrame], list[sp.csr_array], pd.DataFrame, np.ndarray]:
    table = predictions.read(shard)
    groups, links = array(table, "groups"), graph.adjacency_of(shard)
    columns = {"node": predictions.sharding.nodes(shard), "class": groups[:, 0], "start": groups[:, 1]}
    columns |= {name: array(table, name) for name in ("confidence", "given_label", "best", "llm_label", "asked")}
    split = array(table, "split") if "split" in table.column_names else np.zeros(len(table), int)
    nodes = pa.table(columns | {"has_class": groups[:, 0] >= 0, "split": split})
    frames = [
        (nodes.filter(nodes["asked"]) if "llm_label" in names else nodes)
        .group_by(list(names))
        .aggregate([([], "count_all")])
        .rename_columns({"count_all": "count"})
        .to_pandas()
        for names in _GROUPS
    ]
    of_all = predictions.whole("groups") if graph.edge_counts.kept else groups
    links = links[:, : len(graph)] if graph.outsiders else links
    between = [sp.csr_array(links_between(groups[:, at], of_all[:, at], links, class_count)) for at in (0, 1)]
    shown = to_show(nodes.select(["node", "class", "start", "confidence"]).to_pandas(), class_count)
    labels = array(table, "labels") if "labels" in table.column_names else groups[:, 0]
    return frames, between, shown, np.bincount(labels[labels >= 0], minlength=class_count)


def _summed(before: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in own if name != "count"]
    return pd.concat([before, own]).groupby(keys, as_index=False)["count"].sum()
