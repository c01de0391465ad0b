"""Changes to a stored run. They are applied to its assignments a batch at a time, whenever those are read."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.codebook import Codebook
from gclr.errors import GclrError
from gclr.run.folder import CODEBOOK
from gclr.run.result import Run
from gclr.run.stored_run import StoredRun
from gclr.stages.write import with_parents

# Changes some assignments in place. Their index is the row.
Edit = Callable[[pd.DataFrame], None]


class EditedRun(StoredRun):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.classes, self.edits = self.summary.classes, list[Edit]()
        self.former_names: list[str] = []  # before the edits of codebook.yaml were taken over
        for each, number in zip(self.classes, self.summary.class_numbers, strict=True):
            each.number = number

    def frames(self) -> Iterator[pd.DataFrame]:
        for frame in super().frames():
            for edit in self.edits:
                edit(frame)
            yield frame

    def tables(self) -> Iterator[pa.Table]:
        """For the new assignments.parquet."""
        for frame in self.frames():
            if "cluster" in frame:
                frame["cluster"] = np.array(self.summary.class_numbers)[self.places(frame)]
            table = pa.Table.from_pandas(frame, self.assignments.schema, preserve_index=False)
            yield with_parents(table.replace_schema_metadata(), self.summary.codebook.top_level)

    def relabel(self, names: Mapping[str, str]) -> None:
        """All at once, so that two classes may swap their names."""

        def edit(frame: pd.DataFrame) -> None:
            for column in {"label", "llm_label", "predicted_label"} & set(frame):
                frame[column] = frame[column].where(~frame[column].isin(names), frame[column].map(names))

        self.edits.append(edit)

    def take_over(self, edited: Codebook) -> None:
        """A class is known again by its name, or else by its place among names that kept theirs."""
        old, new = self.summary.names, edited.names
        is_in_order = len(old) == len(new) and all(
            name not in old or name == was for was, name in zip(old, new, strict=True)
        )
        if set(old) != set(new) and not is_in_order:
            raise GclrError(
                f"You added, removed or moved classes in {self.folder / CODEBOOK}, so it no longer fits the labels. "
                "Move it out of the folder and try again, or label with it: gclr label GRAPH --codebook FILE"
            )
        concepts = edited.classes if is_in_order else [edited.classes[new.index(name)] for name in old]
        self.former_names = old
        self.relabel({was: concept.name for was, concept in zip(old, concepts, strict=True)})
        for own, concept in zip(self.classes, concepts, strict=True):
            own.name, own.description, own.parent = concept.name, concept.description, concept.parent

    def record(self, correction: str, places: np.ndarray) -> None:
        """Bring the summary up to date with every node's class."""
        summary = self.summary
        summary.corrections = [*summary.corrections, correction]
        for each, size in zip(self.classes, np.bincount(places[places >= 0], minlength=len(self.classes)), strict=True):
            each.size = int(size)
        if summary.command == "cluster":
            summary.k = len(self.classes)
            for each in self.classes:
                each.cluster = each.number
        if summary.unlabelled is not None:
            summary.unlabelled = int((places < 0).sum())
