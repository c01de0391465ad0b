"""The work of one trial on a worker, and the record that it leaves."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import safetensors
import safetensors.numpy

from gclr.io.graph import Graph
from gclr.io.storage import Location, local_copy, write_whole
from gclr.methods.gclr.ensemble import Member
from gclr.methods.gclr.finetune import Lesson, Weights, fine_tune
from gclr.methods.gclr.metrics import all_scores
from gclr.methods.gclr.refinement import Refinement
from gclr.views.linalg import row_blocks
from gclr.views.views import GraphViews

_FOLDS = 5
_ARRAYS = ("clusters", "held_out", "answer_nodes", "answer_labels")


def tune_members(
    views: GraphViews, lesson: Lesson, members: Sequence[Member], cross_fit: bool
) -> tuple[list[Weights], np.ndarray | None]:
    """Every member's weights and, if asked, each answered node's cluster by a model that never saw its answer."""
    weights = [fine_tune(views, lesson, member) for member in members]
    answers = lesson.answers.answered()
    if not cross_fit or len(answers) < _FOLDS:
        return weights, None
    held_out, middle = np.empty(len(answers), int), members[len(members) // 2]
    fold_of = np.random.default_rng(0).permutation(len(answers)) % _FOLDS
    for fold in range(_FOLDS):
        tuned = fine_tune(views, replace(lesson, answers=answers.where(fold_of != fold)), middle)
        held_out[fold_of == fold] = lesson.start.beliefs(views, tuned).best[answers.nodes[fold_of == fold]]
    return weights, held_out


@dataclass(frozen=True)
class TrialRecord:
    k: int
    trust: float  # as estimated, whatever weights the trial used
    representative: bool  # whether the asked nodes come from all over the graph
    scores: dict[str, float | None]
    clusters: np.ndarray
    held_out: np.ndarray  # `clusters`, with the answered nodes cross-fitted
    answer_nodes: np.ndarray
    answer_labels: np.ndarray

    @classmethod
    def of(cls, graph: Graph, refinement: Refinement, cross_fitted: np.ndarray | None) -> "TrialRecord":
        answers, held_out = refinement.answers.answered(), refinement.clusters
        fitted, settings = refinement.fitted, refinement.settings
        if len(answers) and not settings.fine_tunes:
            blocks = row_blocks(len(answers), refinement.k)
            cross_fitted = np.concatenate([fitted.held_out(refinement.views, rows).argmax(1) for rows in blocks])
        held_out[answers.nodes] = refinement.start_clusters[answers.nodes] if cross_fitted is None else cross_fitted
        start = all_scores(refinement.start_clusters, graph.adjacency, graph.given_labels)
        asked = refinement.answer_scores(graph.given_labels)
        scores = all_scores(refinement.clusters, graph.adjacency, graph.given_labels)
        scores |= {"start_accuracy": start["accuracy"], "answer_accuracy": asked["accuracy"] if asked else None}
        return cls(
            refinement.k,
            (fitted if settings.trust is None else refinement.fit(None)).trust.weight,
            settings.query in ("adaptive", "cover", "random"),
            scores,
            refinement.clusters,
            held_out,
            answers.nodes,
            answers.labels,
        )

    def save(self, path: Location) -> None:
        arrays = {name: getattr(self, name).astype(np.int32) for name in _ARRAYS}
        facts = {name: value for name, value in vars(self).items() if name not in _ARRAYS}
        write_whole(path, safetensors.numpy.save(arrays, {"facts": json.dumps(facts)}))

    @classmethod
    def load(cls, path: Location) -> "TrialRecord":
        with local_copy(path) as copy, safetensors.safe_open(copy, "numpy") as file:
            return cls(**json.loads(file.metadata()["facts"]), **{name: file.get_tensor(name) for name in _ARRAYS})
