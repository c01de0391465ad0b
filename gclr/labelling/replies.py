"""The parts of answers that a run has so far, and their calibration."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import softmax

from gclr.graph.beliefs import Beliefs, likeliest
from gclr.graph.linalg import row_blocks, row_sample
from gclr.labelling import KEPT_CLASSES
from gclr.labelling.evidence import Evidence
from gclr.labelling.questions import ANSWERS
from gclr.storage import Location, files_in, read_parquet

_READS_AT_ONCE = 32
_CALIBRATION_ROWS = 20_000


def read_replies(parts: Location) -> pa.Table:
    """One row a node, in the nodes' order."""
    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
        table = pa.concat_tables([ANSWERS.empty_table(), *threads.map(read_parquet, files_in(parts, ".parquet"))])
    return table.take(np.unique(table["node"].to_numpy(), return_index=True)[1])


def never_offered(replies: pa.Table, class_count: int) -> list[int]:
    return np.setdiff1d(np.arange(class_count), pc.unique(pc.list_flatten(replies["offered"])).to_numpy()).tolist()


def fit_prior(replies: pa.Table, guessed: np.ndarray, class_count: int) -> np.ndarray:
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


def calibrated(replies: pa.Table, prior: np.ndarray) -> Evidence:
    kept = min(KEPT_CLASSES, len(replies["offered"][0]))
    said = Beliefs(np.empty((len(replies), kept), np.int16), np.empty((len(replies), kept), np.float32), len(prior))
    for rows in row_blocks(len(replies), len(replies["offered"][0])):
        offered, scores = _matrices(replies[rows])
        probabilities = softmax(scores - prior[offered], axis=1)
        ranked = likeliest(probabilities, kept)
        said.classes[rows], said.probabilities[rows] = (
            np.take_along_axis(m, ranked, 1) for m in (offered, probabilities)
        )
    return Evidence(replies["node"].to_numpy(), said)


def _matrices(replies: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    offered, scores = (
        pc.list_flatten(replies[name]).to_numpy().reshape(len(replies), -1) for name in ("offered", "scores")
    )
    return offered, scores - scores.mean(1, keepdims=True)
