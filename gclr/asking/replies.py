"""The parts of answers that a run has so far, and their calibration."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.special import softmax

from gclr.asking.questions import PART
from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.io.arrays import widened
from gclr.io.storage import for_each, reading
from gclr.settings.locations import Location
from gclr.views.linalg import row_blocks


@dataclass(frozen=True)
class Parts:
    files: Sequence[Location] = ()

    def read(self, *columns: str, first: int = 0, last: float = np.inf) -> pa.Table:
        """`node` and these columns, from the parts that reach into this range of nodes. One row a node, in order."""

        def columns_of(file: Location) -> pa.Table | None:
            with suppress(pa.ArrowInvalid), reading(file, in_place=False) as source:  # one cut short is asked again
                return pq.ParquetFile(source).read(["node", *columns])
            return None

        ends = [file.stem.split("-") for file in self.files]
        files = [
            file for file, (low, high) in zip(self.files, ends, strict=True) if int(low) <= last and int(high) >= first
        ]
        parts = filter(None, for_each(columns_of, files))
        return by_node(pa.concat_tables([PART.empty_table().select(["node", *columns]), *parts]))


def by_node(replies: pa.Table) -> pa.Table:
    return replies.take(np.unique(replies["node"].to_numpy(), return_index=True)[1])


def never_offered(replies: pa.Table, class_count: int) -> list[int]:
    return np.setdiff1d(np.arange(class_count), pc.unique(pc.list_flatten(replies["offered"])).to_numpy()).tolist()


def fit_liking(replies: pa.Table, guessed: np.ndarray, class_count: int) -> np.ndarray:
    """The usual score of each class among nodes that are probably not of it: the model's liking for its name.

    `guessed` is a rough class for each row. Each counts equally, so a large class is not taken for a liking.
    """
    offered, scores = _matrices(replies)
    other = offered != guessed[:, None]
    weights = other / np.bincount(guessed)[guessed, None]
    total, weight, count = (
        np.bincount(offered.ravel(), each.ravel(), class_count) for each in (weights * scores, weights, other)
    )
    return (total / weight.clip(1e-9) * count / (count + 1)).astype(np.float32)


def calibrated(asked: Evidence, replies: pa.Table, liking: np.ndarray) -> Evidence:
    """The `asked` rows with what the replies say of them, less the model's liking for each name."""
    labels, confidence = asked.labels.copy(), asked.confidence.copy()
    places = pc.index_in(replies["node"], pa.array(asked.nodes, pa.int64())).to_numpy()
    for rows in row_blocks(len(replies), len(liking)):
        offered, scores = _matrices(replies[rows])
        probabilities = softmax(scores - liking[offered], axis=1)
        labels[places[rows]] = offered[np.arange(len(offered)), probabilities.argmax(1)]
        confidence[places[rows]] = probabilities.max(1)
    return replace(asked, labels=labels, confidence=confidence)


def listed(asked: Evidence, replies: pa.Table) -> Evidence:
    """The `asked` rows with the labels of the replies, whose scores rank those that were named, and are else 0."""
    offered, scores = matrix_of(replies, "offered"), matrix_of(replies, "scores")
    order = np.argsort(-scores, axis=1, kind="stable")[:, : max(2, (scores > 0).sum(1).max(initial=0))]
    named = np.take_along_axis(np.where(scores > 0, offered, NO_ANSWER), order, axis=1)
    sets = widened(asked.sets, named.shape[1])
    sets[pc.index_in(replies["node"], pa.array(asked.nodes, pa.int64())).to_numpy()] = widened(named, sets.shape[1])
    return replace(asked, labels=sets[:, 0].astype(int), further=sets[:, 1:])


def matrix_of(replies: pa.Table, name: str, width: int = -1) -> np.ndarray:
    return pc.list_flatten(replies[name]).to_numpy().reshape(len(replies), width if len(replies) else max(width, 0))


def _matrices(replies: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    offered, scores = matrix_of(replies, "offered"), matrix_of(replies, "scores")
    return offered, scores - scores.mean(1, keepdims=True)
