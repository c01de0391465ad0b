"""The parts of answers that a run has so far, and their calibration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import softmax

from gclr.asking.questions import ANSWERS
from gclr.evidence.table import Evidence
from gclr.io.storage import Location, files_in, read_part
from gclr.views.linalg import row_blocks, row_sample

_READS_AT_ONCE = 32
_CALIBRATION_ROWS = 20_000


def read_replies(parts: Location) -> pa.Table:
    """One row a node, in the nodes' order."""
    files = files_in(parts, ".parquet")
    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
        table = pa.concat_tables([ANSWERS.empty_table(), *filter(None, threads.map(read_part, files))])
    return table.take(np.unique(table["node"].to_numpy(), return_index=True)[1])


def never_offered(replies: pa.Table, class_count: int) -> list[int]:
    return np.setdiff1d(np.arange(class_count), pc.unique(pc.list_flatten(replies["offered"])).to_numpy()).tolist()


def fit_liking(replies: pa.Table, guessed: np.ndarray, class_count: int) -> np.ndarray:
    """The usual score of each class among nodes that are probably not of it: the model's liking for its name.

    `guessed` is a rough class for each row. Each counts equally, so a large class is not taken for a liking.
    """
    rows = row_sample(len(replies), _CALIBRATION_ROWS)
    offered, scores = _matrices(replies.take(rows))
    other = offered != guessed[rows, None]
    weights = other / np.bincount(guessed[rows])[guessed[rows], None]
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


def _matrices(replies: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    offered, scores = (
        pc.list_flatten(replies[name]).to_numpy().reshape(len(replies), -1) for name in ("offered", "scores")
    )
    return offered, scores - scores.mean(1, keepdims=True)
