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
from gclr.labelling import KEPT_CLASSES
from gclr.labelling.classifier import Classifier, fit_classifier
from gclr.labelling.evidence import Evidence
from gclr.labelling.weights import benefit_of_the_doubt, weightings

_SMOOTHING = 0.3
_SURE = 0.9
_CREDITED_ANSWER = 0.95  # the chance that one which cannot be judged says something about its node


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
    every_wording: Beliefs | None = None,
) -> Decision:
    class_count, credit = given.said.class_count, None
    if set_trust is None or not len(answers):
        trust = _measured_trust(answers, views)
        credit = benefit_of_the_doubt(len(answers), class_count, bool(len(wording) or len(given)))
    else:
        trust = chosen_trust(set_trust)
    options = weightings(trust, credit, len(answers), len(given), class_count)
    classifier = fit_classifier(views, wording, answers, given, options, clusters, every_wording)
    share = classifier.weights.answer_share
    trust = replace(trust, weight=trust.weight * share)
    if credit is not None and not (trust.weight and share == 1):
        trust = replace(trust, verdict=_verdict(len(answers), options[0].answer, share))
    doubt = min(trust.own_answer_doubt, 1 - _CREDITED_ANSWER * share * (credit or 0))
    standing = [given, answers] if set_trust == 1 else [given]

    def probabilities(block: slice) -> np.ndarray:
        rows, own = classifier.probabilities(views, block), answers.within(block)
        asked = answers.nodes[own] - block.start
        rows[asked] = weigh_in_own_answers(rows[asked], answers.said[own], doubt)
        rows[given.nodes[given.within(block)] - block.start] = given.said[given.within(block)]
        return rows

    beliefs = Beliefs.collect(probabilities, len(views.features), class_count, KEPT_CLASSES)
    beliefs = beliefs.with_neighbours(views.blended, _SMOOTHING)
    for source in standing:
        for rows in row_blocks(len(source), class_count):
            beliefs.put(source.nodes[rows], source.said[rows])
    return Decision(trust, classifier, beliefs)


def _measured_trust(answers: Evidence, views: Views) -> Trust:
    """Nodes that show the same neighbours get steady answers even from a weak model. Its own doubt gives it away."""
    trust = measure_trust(Answers.of(answers.nodes, answers.said.best), views)
    sureness = float(answers.said.confidence.mean()) if len(answers) else 1.0
    unsure = f"The model gave its answers {sureness:.0%} on average, so they were used with caution."
    return replace(trust, weight=trust.weight * sureness**2, verdict=unsure if sureness < _SURE else trust.verdict)


def _verdict(answer_count: int, planned_weight: float, kept_share: float) -> str:
    if not answer_count:
        return "There were no answers."
    if not planned_weight:
        return (
            "Nothing in the texts or links predicted the answers, so they were not used. If the classes turn on "
            "something that only the model can see, set trust=1."
        )
    if kept_share < 1:
        return f"The given labels were predicted best with the answers {'weighed down' if kept_share else 'left out'}."
    return "The answers were too few or too unsteady to follow one by one, so only their broad trend was used."
