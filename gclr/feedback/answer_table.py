"""Answers from a table, people's or an earlier model's, consulted in place of the LLM."""

from dataclasses import dataclass, field

import numpy as np

from gclr.errors import GclrError
from gclr.feedback.answers import Answers
from gclr.graph.graph import Graph
from gclr.graph.tables import label_column, pick_columns, read_table, text_column
from gclr.storage import Location
from gclr.store import content_key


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


def read_answer_table(path: Location, graph: Graph) -> AnswerTable:
    table = pick_columns(read_table(path), "answers", ("id", "label"))
    node_of = {node_id: node for node, node_id in enumerate(graph.ids)}
    rows = [row for row in zip(text_column(table, "id").to_pylist(), label_column(table), strict=True) if row[1]]
    labels: dict[int, str] = {}
    for node_id, label in rows:
        if label and node_id in node_of and labels.setdefault(node_of[node_id], label) != label:
            raise GclrError(f"{path} gives id {node_id!r} two labels: {labels[node_of[node_id]]!r} and {label!r}.")
    if not labels:
        raise GclrError(f"No row of {path} has both a label and the id of a node, such as {graph.ids[0]!r}.")
    unknown_ids = sum(node_id not in node_of for node_id, _ in rows)
    return AnswerTable(labels, content_key(sorted(labels.items())), unknown_ids)
