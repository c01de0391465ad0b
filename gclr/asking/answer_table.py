"""Answers from a table, people's or an earlier model's, consulted in place of the LLM."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gclr.codebook import spoken
from gclr.errors import GclrError
from gclr.io.caches import content_key
from gclr.io.readers.columns import Column, rows_of, text_column
from gclr.io.readers.labels import label_column
from gclr.io.readers.reading import Reading
from gclr.io.readers.tables import read_columns
from gclr.io.storage import Location
from gclr.settings import InMemory

_COLUMNS = (Column("id", ("id",)), Column("label", ("label",)))


@dataclass(frozen=True)
class AnswerTable:
    labels: dict[int, str]  # by node
    digest: str = ""
    unknown_ids: int = 0

    @property
    def candidates(self) -> np.ndarray:
        return np.array(sorted(self.labels), int)

    def said(self, nodes: np.ndarray) -> list[str]:
        return [self.labels[node] for node in nodes.tolist()]


def numbered(labels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """A number for each label, whatever its case, and the first spelling of each."""
    first: dict[str, tuple[int, str]] = {}
    numbers = {label: first.setdefault(spoken(label), (len(first), label))[0] for label in dict.fromkeys(labels)}
    return np.array([numbers[label] for label in labels], int), [label for _, label in first.values()]


def read_answer_table(path: str | Location | InMemory, ids: Sequence[str], reading: Reading) -> AnswerTable:
    """Rows without a label are passed over."""
    table = read_columns(path, "answers", _COLUMNS, reading)
    nodes = rows_of(text_column(table, "id"), pa.array(ids, pa.large_string())).to_pylist()
    rows = [(node, label) for node, label in zip(nodes, label_column(table, "answers", reading), strict=True) if label]
    labels: dict[int, str] = {}
    for node, label in rows:
        if node >= 0 and labels.setdefault(node, label) != label and spoken(labels[node]) != spoken(label):
            raise GclrError(f"{path} gives id {ids[node]!r} two labels: {labels[node]!r} and {label!r}.")
    if not labels:
        raise GclrError(f"No row of {path} has both a label and the id of a node, such as {ids[0]!r}.")
    return AnswerTable(labels, content_key(sorted(labels.items())), sum(node < 0 for node, _ in rows))
