"""From the evidence to every node's likeliest classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gclr.feedback.answers import Answers
from gclr.feedback.finetune import weigh_in_own_answers
from gclr.feedback.trust import Trust, chosen_trust, measure_trust
from gclr.graph.beliefs import Beliefs
from gclr.graph.linalg import row_blocks
from gclr.graph.views import Views
from gclr.labelling.classifier import Classifier, fit_classifier
from gclr.labelling.evidence import Evidence
from gclr.labelling.weights import plan_weights

_KEPT_CLASSES = 8
_SMOOTHING = 0.3


@dataclass(frozen=True)
class Decision:
    trust: Trust
    classifier: Classifier
    beliefs: Beliefs


def decide(
    views: Views,
    wording: Evidence,
    answers: Evidence,
    given: Evidence,
    set_trust: float | None = None,
    clusters: Callable[[], np.ndarray] | None = None,
) -> Decision:
    class_count, measured = given.said.class_count, set_trust is None or not len(answers)
    trust = (
        measure_trust(Answers.of(answers.nodes, answers.said.best), views) if measured else chosen_trust(set_trust or 0)
    )
    weights = plan_weights(trust, measured, len(answers), len(given), class_count)
    classifier = fit_classifier(views, wording, answers, given, weights, clusters)
    kept_share = classifier.weights.answer / weights.answer if weights.answer else 0.0
    trust = replace(trust, weight=trust.weight * kept_share)
    if measured and not (trust.weight and kept_share == 1):
        trust = replace(trust, verdict=_verdict(len(answers), weights.answer, kept_share))
    standing = [given, answers] if set_trust == 1 else [given]

    def probabilities(block: slice) -> np.ndarray:
        rows, own = classifier.probabilities(views, block), answers.within(block)
        asked = answers.nodes[own] - block.start
        rows[asked] = weigh_in_own_answers(rows[asked], answers.said[own], trust.own_answer_doubt)
        rows[given.nodes[given.within(block)] - block.start] = given.said[given.within(block)]
        return rows

    beliefs = Beliefs.collect(probabilities, len(views.features), class_count, _KEPT_CLASSES)
    beliefs = beliefs.with_neighbours(views.blended, _SMOOTHING)
    for source in standing:
        for rows in row_blocks(len(source), class_count):
            beliefs.put(source.nodes[rows], source.said[rows])
    return Decision(trust, classifier, beliefs)


def _verdict(answer_count: int, planned_weight: float, kept_share: float) -> str:
    if not answer_count:
        return "There were no answers."
    if not planned_weight:
        return "The answers were no better than chance, so they were not used."
    if kept_share < 1:
        return f"The given labels were predicted best with the answers {'weighed down' if kept_share else 'left out'}."
    return "The answers were too few or too unsteady to follow one by one, so only their broad trend was used."
