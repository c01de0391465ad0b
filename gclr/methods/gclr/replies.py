"""The replies to GCLR's questions as evidence. The model may have failed on some nodes, and abstained on others."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gclr.asking.replies import matrix_of
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.llm.calibration import calibrate, fit_prior
from gclr.settings import ClusterSettings
from gclr.views.linalg import row_blocks


@dataclass
class Interpreter:
    settings: ClusterSettings
    prior: np.ndarray | None = None  # fitted on the first round and then kept, so no answer depends on its batch

    def evidence(self, nodes: np.ndarray, beliefs: Beliefs, replies: pa.Table, round_number: int) -> Evidence:
        asked = Evidence.of(nodes, np.full(len(nodes), NO_ANSWER), round_number, np.zeros(len(nodes)))
        for block in row_blocks(len(replies), beliefs.class_count):
            rows = np.searchsorted(nodes, replies[block]["node"].to_numpy())
            offered, scores = (matrix_of(replies[block], name) for name in ("offered", "scores"))
            read = self._of_triplets if self.settings.prompt == "triplet" else self._of_choices
            read(asked, rows, beliefs.of_rows(rows), offered, scores.astype(np.float64))
        return asked

    def _of_choices(
        self, asked: Evidence, rows: np.ndarray, beliefs: Beliefs, offered: np.ndarray, scores: np.ndarray
    ) -> None:
        committed = scores.sum(1, keepdims=True)
        raw, answered = np.full((len(rows), beliefs.class_count), np.nan), committed[:, 0] > 0.5
        np.put_along_axis(raw, offered, scores / committed.clip(1e-30), axis=1)
        if self.settings.calibrate and self.prior is None and answered.any():
            self.prior = fit_prior(raw[answered], beliefs.best[answered])
        said = calibrate(raw[answered], np.zeros(1) if self.prior is None else self.prior)
        asked.labels[rows[answered]], asked.confidence[rows[answered]] = said.argmax(1), said.max(1)

    def _of_triplets(
        self, asked: Evidence, rows: np.ndarray, beliefs: Beliefs, samples: np.ndarray, scores: np.ndarray
    ) -> None:
        """Both orders are scored and averaged, which cancels the model's liking for one position."""
        committed = scores.reshape(-1, 2, 2).sum(2, keepdims=True)
        shares, answered = scores.reshape(-1, 2, 2) / committed.clip(1e-30), (committed > 0.5).all((1, 2))
        said = (shares[:, 0] + shares[:, 1, ::-1]) / 2
        order = np.argsort(-said, axis=1, kind="stable")
        asked.pairs[rows] = np.take_along_axis(samples, order, axis=1)
        asked.labels[rows[answered]] = np.take_along_axis(beliefs.classes, order, axis=1)[answered, 0]
        asked.confidence[rows[answered]] = said.max(1)[answered]
