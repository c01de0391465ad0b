"""Answers from a table, people's or an earlier model's, consulted in place of the LLM."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from gclr.errors import GclrError
from gclr.feedback.answers import Answers
from gclr.graph.columns import Column, label_column, pick_columns, rows_of, text_column
from gclr.graph.tables import read_table
from gclr.storage import Location
from gclr.store import content_key

_COLUMNS = (Column("id", ("id",)), Column("label", ("label",)))


@dataclass
class AnswerTable:
    labels: dict[int, str]  # by node
    digest: str = ""
    unknown_ids: int = 0
    met: dict[str, int] = field(default_factory=dict)  # the number of each label consulted so far

    @property
    def candidates(self) -> np.ndarray:
        return np.array(sorted(self.labels), int)

    def ask(self, nodes: np.ndarray, _beliefs: object) -> Answers:
        """Labels are numbered as they are met, so rows that are never consulted can change nothing."""
        codes = [self.met.setdefault(self.labels[node], len(self.met)) for node in nodes]
        return Answers.of(nodes, np.array(codes, int), label_names=tuple(self.met))


def read_answer_table(path: Location, ids: Sequence[str]) -> AnswerTable:
    """Rows without a label are passed over."""
    table = pick_columns(read_table(path, _COLUMNS), "answers", _COLUMNS)
    nodes = rows_of(text_column(table, "id"), pa.array(ids, pa.large_string())).to_pylist()
    rows = [(node, label) for node, label in zip(nodes, label_column(table), strict=True) if label]
    labels: dict[int, str] = {}
    for node, label in rows:
        if node >= 0 and labels.setdefault(node, label) != label:
            raise GclrError(f"{path} gives id {ids[node]!r} two labels: {labels[node]!r} and {label!r}.")
    if not labels:
        raise GclrError(f"No row of {path} has both a label and the id of a node, such as {ids[0]!r}.")
    return AnswerTable(labels, content_key(sorted(labels.items())), sum(node < 0 for node, _ in rows))
