"""The record that one seed of one trial leaves."""

from dataclasses import dataclass, field, replace

import numpy as np

from gclr.methods.gclr.refinement import Refinement

_FOLDS = 5


def _none() -> np.ndarray:
    return np.array([], int)


@dataclass(frozen=True)
class TrialRecord:
    """The arrays are about the graph's first nodes. `learn` leaves only scores."""

    scores: dict[str, float]
    k: int = 0
    trust: float = 0  # as estimated, whatever weights the trial used
    representative: bool = False  # whether the asked nodes come from all over the graph
    modularity: float = 0  # on a graph that is the same for all trials
    names: list[str] | None = None  # of the classes; None for clusters
    clusters: np.ndarray = field(default_factory=_none)
    held_out: np.ndarray = field(default_factory=_none)  # `clusters`, with the answered nodes cross-fitted
    answer_nodes: np.ndarray = field(default_factory=_none)
    answer_labels: np.ndarray = field(default_factory=_none)


def cross_fitted(refinement: Refinement) -> tuple[np.ndarray, np.ndarray]:
    """Some answered nodes, and the cluster of each by a fine-tuned model that never saw its answer."""
    from gclr.methods.gclr.finetune import fine_tune

    views, lesson = refinement.course()
    answers, middle = lesson.answers.answered(), refinement.members[len(refinement.members) // 2]
    held_out = lesson.start.beliefs(views, lesson.start.weights).best[answers.nodes]
    fold_of = np.random.default_rng(0).permutation(len(answers)) % _FOLDS
    for fold in range(_FOLDS) if len(answers) >= _FOLDS else ():
        tuned = fine_tune(views, replace(lesson, answers=answers.where(fold_of != fold)), middle)
        held_out[fold_of == fold] = lesson.start.beliefs(views, tuned).best[answers.nodes[fold_of == fold]]
    return answers.nodes, held_out
