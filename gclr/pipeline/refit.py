"""A finished run's evidence and prior as they stand after its corrections, and the model fitted to them again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from gclr.errors import GclrError
from gclr.evidence.model import Fitted, fit
from gclr.evidence.prior import AmendedPrior, Prior, WordingPrior, original
from gclr.evidence.regression import varied_rows
from gclr.evidence.sets import mapped
from gclr.evidence.table import CHECK, GIVEN, TAUGHT, Evidence
from gclr.io.arrays import widened
from gclr.io.progress import Progress
from gclr.llm.spec import ModelSpec
from gclr.pipeline.run_in_shards import RunInShards
from gclr.pipeline.workspace import open_workspace
from gclr.run.evidence_file import read_answers
from gclr.run.stored_run import StoredRun
from gclr.stages.kept import KeptViews
from gclr.views.linalg import row_sample
from gclr.views.views import Views

_MOST_ROWS = 20_000  # of the answers, and of the given labels
_FOR_THE_PRIOR, _LOOKED_AT = 5000, 200_000


@contextmanager
def kept_views(run: StoredRun, progress: Progress) -> Iterator[KeptViews]:
    run.required_space()
    with open_workspace(None, len(run), None, None, progress) as space:
        in_shards = RunInShards(run)
        vectors = in_shards.nodes(space.stages).vectors
        assert vectors is not None
        yield in_shards.kept_views(space.stages, vectors)


def refit(run: StoredRun, views: KeptViews) -> Fitted:
    """Its classes are the run's present ones, by their places."""
    summary, labels, sets = run.summary, run.labels(), run.sets()[run.rows()]
    nodes = typical_nodes(run, labels, sets)
    prior = present_prior(run, views.take(nodes), sets[nodes, 0])
    is_weak = bool(summary.llm.model and ModelSpec(**summary.llm.model).is_weak and not summary.settings.get("answers"))
    source = (summary.settings.get("trust"), is_weak, saw_answers(run, prior))
    return fit(views, prior, present_evidence(run, labels, sets), len(summary.classes), *source, summary.codebook.other)


def present_evidence(run: StoredRun, labels: pd.DataFrame, sets: np.ndarray, with_audit: bool = False) -> Evidence:
    """`labels` and `sets` are by node. An audit's rows are left out, since the estimate rests on them."""
    is_audited = labels["row"].isin([] if with_audit else run.people.index[run.people["draw"].notna()])
    is_persons, is_given = (labels["source"] == "person") & ~is_audited, labels["source"] == "given"
    given, taught = (np.flatnonzero(each & (labels["class"] >= 0)) for each in (is_given, is_persons))
    given = given[varied_rows(sets[given, 0], _MOST_ROWS)] if len(given) else given
    answers = read_answers(run.folder, run.nodes_with, _MOST_ROWS)
    is_open = np.where(answers.rounds == CHECK, np.isin(answers.nodes, given), ~is_persons.to_numpy()[answers.nodes])
    answers = answers.where(is_open)
    said = widened(mapped(answers.sets, run.summary.places_by_number), sets.shape[1])
    for place, each in enumerate(run.summary.classes):  # an answer goes to the part that its node is in
        said[np.isin(answers.labels, each.split_from) & (sets[answers.nodes, 0] == place), 0] = place
    answers = replace(Evidence.of(answers.nodes, said), rounds=answers.rounds)
    return Evidence.of(given, sets[given], GIVEN).then(Evidence.of(taught, sets[taught], TAUGHT)).then(answers)


def typical_nodes(run: StoredRun, labels: pd.DataFrame, sets: np.ndarray) -> np.ndarray:
    """A sample that has every class."""
    if not len(nodes := np.flatnonzero(sets[:, 0] >= 0)):
        raise GclrError("No node of the run has a label, so there is nothing to go by.")
    nodes = np.union1d(nodes[row_sample(len(nodes), _LOOKED_AT)], np.flatnonzero(labels["source"] == "person"))
    return nodes[varied_rows(sets[nodes, 0], _FOR_THE_PRIOR)]


def present_prior(run: StoredRun, sample: Views, labels: np.ndarray) -> Prior:
    """`labels` are those of the `sample`."""
    model, summary = run.required_space().model, run.summary
    first = original(model.prior) if model else None
    if isinstance(first, WordingPrior) and sample.likeness is None:
        first = None
    count = 0 if first is None else first.probabilities(sample.take(slice(1))).shape[1]
    added = sorted(set(summary.places_by_number[count:]))
    if first is not None and not added and count == len(summary.classes):
        return first
    return AmendedPrior.fit(first, summary.places_by_number[:count], added, sample, labels)


def saw_answers(run: StoredRun, prior: Prior) -> bool:
    """A table's labels were matched to the starting clusters, and a prior that was fitted to the labels has all."""
    return original(prior) is None or bool(run.summary.command == "cluster" and run.summary.settings.get("answers"))
