"""What `cluster`, `label` and `learn` decide of each node. A class is a number here, and -1 is none.

Beside the columns of assignments.parquet and trace.parquet there are `best`, the likeliest class however doubtful, and
`groups`: the class that the node is shown in, and that which it had before any answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from gclr.asking.selection import Predict
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.model import Fitted, Model
from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.io.shards import node_blocks
from gclr.llm.completion import stated_confidence
from gclr.methods.gclr.start import KEPT_CLUSTERS
from gclr.views.views import Views

SOURCES = ("graph", "given", "llm", "answers")
SPLITS = ("fit", "validation", "test")
KEPT_CLASSES = 8  # for each node of `label`: its likeliest
CANDIDATES = 4
_COMMON = ("label", "confidence", "source", "llm_label")
Settled = Callable[[np.ndarray, Views], np.ndarray]  # each node's row of `Fitted.settled`, or -1


@dataclass(frozen=True)
class ClusterColumns:
    assigned: ClassVar = (*_COMMON, "cluster", "start_cluster", "novelty")
    traced: ClassVar = ("answer_confidence", "reasoning", "start_confidence", "asked_in_round")

    fitted: Fitted
    settled: Settled
    by_start: Predict
    by_ensemble: Predict | None  # if that decides, and not the evidence model
    has_fixed_weights: bool
    answers: Evidence  # as they were said
    answer_source: str | None  # None if the answers were not used
    is_hosted: bool
    are_empty: Callable[[np.ndarray, Views], np.ndarray] | None  # if those have a cluster, after the others

    def __call__(self, nodes: np.ndarray, views: Views, _given: np.ndarray) -> dict[str, Any]:
        beliefs, start, meant = self._beliefs(nodes, views), self.by_start(nodes, views), self.fitted.answers
        if self.are_empty is not None:
            is_empty = self.are_empty(nodes, views)
            beliefs, start = beliefs.with_class_for(is_empty), start.with_class_for(is_empty)
        said, rounds = self.answers.labels_of(nodes), self.answers.values_of(self.answers.rounds, nodes, 0)
        sureness = np.where(said == NO_ANSWER, np.nan, self.answers.values_of(self.answers.confidence, nodes, np.nan))
        source = np.where(meant.labels_of(nodes) == beliefs.best, SOURCES.index(self.answer_source or "graph"), 0)
        return _common(beliefs, beliefs.best, start, source, said, stated_confidence(sureness, self.is_hosted)) | {
            "cluster": beliefs.best,
            "start_cluster": start.best,
            "asked": rounds > 0,
            "asked_in_round": pa.array(rounds.astype(np.int64), mask=rounds == 0),
        }

    def _beliefs(self, nodes: np.ndarray, views: Views) -> Beliefs:
        if self.by_ensemble is None:
            return self.fitted.decide(views, self.settled(nodes, views), KEPT_CLUSTERS)
        beliefs, places = self.by_ensemble(nodes, views), self.fitted.answers.rows_of(nodes)
        for block in () if self.has_fixed_weights else node_blocks(len(nodes)):
            if len(rows := block.start + np.flatnonzero(places[block] >= 0)):
                self.fitted.weigh_in(beliefs, rows, self.fitted.answers.where(places[rows]), beliefs[rows])
        return beliefs


@dataclass(frozen=True)
class Decider:
    """The likeliest classes of `label`'s nodes, each with what was said of it or of its twin."""

    fitted: Fitted
    settled: Settled
    checked: Evidence  # answers that stand for their own nodes, and that the model has not learned from
    of_checked: Settled

    @property
    def is_multi_label(self) -> bool:
        return self.fitted.evidence.is_multi_label

    def __call__(self, nodes: np.ndarray, views: Views) -> Beliefs:
        kept = max(KEPT_CLASSES, self.fitted.evidence.further.shape[1] + 2, self.checked.further.shape[1] + 2)
        beliefs = self.fitted.decide(views, self.settled(nodes, views), kept)
        if len(self.checked):
            places = self.of_checked(nodes, views)
            rows = np.flatnonzero((places >= 0) & (self.fitted.settled.rows_of(nodes) < 0))
            self.fitted.weigh_in(beliefs, rows, self.checked.where(places[rows]), beliefs[rows])
        return beliefs


@dataclass(frozen=True)
class LabelColumns:
    assigned: ClassVar = (*_COMMON, "predicted_label", "given_label", "novelty")
    traced: ClassVar = ("asked", "answer_confidence", "reasoning", "start_class", "start_confidence")

    decider: Decider
    start: Model
    given: Evidence
    asked: Evidence
    min_confidence: float
    answer_source: str
    is_hosted: bool

    def __call__(self, nodes: np.ndarray, views: Views, _given: np.ndarray) -> dict[str, Any]:
        beliefs, start = self.decider(nodes, views), self.start.beliefs(views, 1)
        sets, confidence = beliefs.decided(self.decider.is_multi_label)
        said, is_given = self.asked.labels_of(nodes), self.given.rows_of(nodes) >= 0
        sets = np.where((confidence.astype(np.float64) >= self.min_confidence)[:, None], sets, NO_ANSWER)
        stands = (said == beliefs.best) & (self.decider.fitted.trust.slips < 1)
        source = np.select([is_given, stands], [SOURCES.index("given"), SOURCES.index(self.answer_source)])
        sureness = stated_confidence(self.asked.values_of(self.asked.confidence, nodes, np.nan), self.is_hosted)
        return _common(beliefs, sets[:, 0].astype(int), start, source, said, sureness) | {
            "confidence": confidence.clip(0, 1).astype(np.float64),
            "predicted_label": np.where(is_given, NO_ANSWER, beliefs.best),
            "asked": self.asked.rows_of(nodes) >= 0,
            "start_class": start.best,
            **({"labels": sets} if self.decider.is_multi_label else {}),
        }


@dataclass(frozen=True)
class LearnColumns:
    """A held-out node may keep a label that is no class. Those are numbered after the classes."""

    assigned: ClassVar = (*_COMMON, "predicted_label", "given_label", "split", "novelty")
    traced: ClassVar = ("answer_confidence", "reasoning", "matched_words", "context", "graph_class", "graph_confidence")

    graph_model: Model
    splits: Evidence  # of the nodes that were learned from, with places among SPLITS for labels
    label_of_given: np.ndarray  # for each of the graph's label names
    hides_labels: bool
    asked: np.ndarray
    answered: Evidence
    by_llm: Beliefs  # of the answered nodes
    llm_decides: bool
    unstated_confidence: float  # of a hosted model that gives none
    is_hosted: bool

    def __call__(self, nodes: np.ndarray, views: Views, given: np.ndarray) -> dict[str, Any]:
        by_graph, rows = self.graph_model.beliefs(views, CANDIDATES), self.answered.rows_of(nodes)
        beliefs, by_llm = by_graph.of_rows(np.arange(len(nodes))), (rows >= 0) & self.llm_decides
        beliefs.classes[by_llm], beliefs.probabilities[by_llm] = (
            each[rows[by_llm]] for each in (self.by_llm.classes, self.by_llm.probabilities)
        )
        split = self.splits.labels_of(nodes)
        is_learned, split = split >= 0, np.where((split < 0) & (given >= 0), SPLITS.index("test"), split)
        stands = is_learned if self.hides_labels else given >= 0
        label = np.where(stands, np.append(self.label_of_given, NO_ANSWER)[given], beliefs.best)
        source = np.select([stands, by_llm], [SOURCES.index("given"), SOURCES.index("llm")])
        sureness = stated_confidence(self.answered.values_of(self.answered.confidence, nodes, np.nan), self.is_hosted)
        columns = _common(beliefs, label, by_graph, source, self.answered.labels_of(nodes), sureness)
        confidence = np.where(by_llm & np.isnan(sureness), self.unstated_confidence, columns["confidence"])
        return columns | {
            "confidence": np.where(stands, 1.0, confidence),
            "predicted_label": np.where(is_learned, NO_ANSWER, beliefs.best),
            "split": split,
            "asked": np.isin(nodes, self.asked),
            "graph_class": by_graph.best,
            "graph_confidence": by_graph.confidence,
        }


def _common(
    beliefs: Beliefs, label: np.ndarray, start: Beliefs, source: np.ndarray, said: np.ndarray, sureness: np.ndarray
) -> dict[str, Any]:
    return {
        "label": label,
        "best": beliefs.best,
        "groups": np.stack([np.where(label < beliefs.class_count, label, NO_ANSWER), start.best], 1).astype(np.int16),
        "confidence": beliefs.confidence.clip(0, 1).astype(np.float64),
        "source": source.astype(np.int8),
        "llm_label": said,
        "candidates": beliefs.classes[:, :CANDIDATES].astype(np.int32),
        "probabilities": beliefs.probabilities[:, :CANDIDATES],
        "answer_confidence": pa.array(sureness, pa.float64(), from_pandas=True),
        "start_confidence": start.confidence,
    }
