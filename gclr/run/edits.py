"""Changes to a stored run. They are applied to its assignments a batch at a time, whenever those are read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gclr.codebook import Codebook, Concept, spoken
from gclr.errors import GclrError
from gclr.evidence.sets import mapped
from gclr.io.arrays import lists_of, named
from gclr.run.folder import CODEBOOK
from gclr.run.result import Run
from gclr.run.stored_run import StoredRun
from gclr.run.summary import ClassSummary
from gclr.settings.locations import Location
from gclr.stages.write import with_parents

# Changes some assignments in place. Their index is the row.
Edit = Callable[[pd.DataFrame], None]


class EditedRun(StoredRun):
    def __init__(self, run: Run, shard_home: Location | None = None) -> None:
        super().__init__(run, shard_home)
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
        parents = self.summary.codebook.top_level
        for frame in self.frames():
            if "cluster" in frame:
                frame["cluster"] = np.array(self.summary.class_numbers)[self.places(frame)]
            table = pa.Table.from_pandas(frame, self.assignments.schema, preserve_index=False)
            yield with_parents(table.replace_schema_metadata(), parents)

    def relabel(self, names: Mapping[str, str]) -> None:
        """All at once, so that two classes may swap their names."""
        renamed = {former: names.get(name, name) for former, name in self.summary.renamed.items()}
        self.summary.renamed = renamed | {spoken(was): name for was, name in names.items() if was != name}

        def edit(frame: pd.DataFrame) -> None:
            for column in {"label", "llm_label", "predicted_label"} & set(frame):
                frame[column] = frame[column].where(~frame[column].isin(names), frame[column].map(names))
            if "labels" in frame:
                frame["labels"] = [
                    list(dict.fromkeys(names.get(each, each) for each in own)) for own in frame["labels"]
                ]

        self.edits.append(edit)

    def give(self, rows: np.ndarray, sets: np.ndarray, confidence: np.ndarray, source: str) -> None:
        """These labels, as in `gclr.evidence.sets`, to the sorted `rows`. The model's are its predictions too."""
        names, least = self.summary.names, self.summary.settings.get("min_confidence", 0)

        def edit(frame: pd.DataFrame) -> None:
            own = slice(*np.searchsorted(rows, [frame.index[0], frame.index[-1] + 1]))
            kept = np.where((confidence[own] >= least)[:, None], sets[own], -1)
            columns = {"label": named(kept[:, 0], names), "labels": lists_of(kept, names)}
            columns |= {"predicted_label": named(sets[own, 0], names)} if source == "graph" else {}
            new = pa.table(columns | {"confidence": confidence[own].astype(float)}).to_pandas().assign(source=source)
            for column in set(new) & set(frame):
                frame.loc[rows[own], column] = new[column].set_axis(rows[own])

        self.edits.append(edit)

    def guess(self, rows: np.ndarray, sets: np.ndarray, confidence: np.ndarray) -> None:
        """Note what the run would say of these rows, had no person labelled them."""
        self.people.loc[rows, "guess"] = lists_of(mapped(sets, self.summary.class_numbers)).to_pandas().set_axis(rows)
        self.people.loc[rows, "confidence"] = confidence.astype(float)

    def add_class(self, concept: Concept, **facts: Any) -> None:
        number = len(self.summary.places_by_number)
        self.classes.append(ClassSummary(**concept.model_dump(), size=0, number=number, **facts))

    def absorb(self, empty: ClassSummary, heir: ClassSummary) -> None:
        """Take out a class that no document has."""
        self.relabel({empty.name: heir.name})
        heir.absorbed = [*heir.absorbed, empty.number or 0]
        self.classes.remove(empty)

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
            own.other = concept.other

    def count(self, places: np.ndarray) -> None:
        """Bring the summary up to date with every node's class."""
        summary = self.summary
        named = self.sets()[self.rows()[places >= 0]] if summary.is_multi_label else places
        for each, size in zip(self.classes, np.bincount(named[named >= 0], minlength=len(self.classes)), strict=True):
            each.size = int(size)
        if summary.command == "cluster":
            summary.k = len(self.classes)
            for each in self.classes:
                each.cluster = each.number
        if summary.unlabelled is not None:
            summary.unlabelled = int((places < 0).sum())
