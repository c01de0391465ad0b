"""How far the answers can be trusted, judged by predicting each from the others. No true labels are used."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import softmax

from gclr.feedback.answers import Answers
from gclr.graph.linalg import row_sample
from gclr.graph.link_weight import ramp
from gclr.graph.views import Views

_RIDGES = (1.0, 3.0, 10.0)
_MIN_ANSWERS, _MOST_ANSWERS = 10, 10_000
_NEGLIGIBLE = 0.05


@dataclass(frozen=True)
class Trust:
    weight: float  # 0 keeps the start; 1 follows the answers alone
    verdict: str
    predictability: float = 0.0  # kappa between the answers and their predictions
    significance: float = 0.0  # by how many standard deviations that beats chance
    consistency: float = 0.0  # in the clearer half of the graph, the chance of the usual answer, slips aside
    slips: float = 0.0  # the share of answers that look drawn at random
    text_bias: float = 0.0  # 0 to 1: how far the answers follow a node's wording against its trusted links

    @property
    def own_answer_doubt(self) -> float:
        """The chance that an answer tells nothing more about its own node than the fine-tuned model knows."""
        return float(np.clip(1 - (1 - self.slips) * (1 - self.text_bias) * self.weight**0.5, 0.01, 1))


def chosen_trust(weight: float) -> Trust:
    return Trust(weight, f"The answers were given the weight that you set, {weight:g}.")


def measure_trust(answers: Answers, views: Views) -> Trust:
    answers = answers.given()
    answers = answers.where(row_sample(len(answers), _MOST_ANSWERS))
    _, labels = np.unique(answers.labels, return_inverse=True)
    if len(answers) < _MIN_ANSWERS:
        return Trust(0.0, f"Too few answers ({len(answers)}) to judge them, so they were not used.")
    if labels.max() == 0:
        return Trust(0.0, "Every answer was the same, so they were not used.")

    said = np.eye(labels.max() + 1)[labels]
    text, diffused, by_links = (view[answers.nodes] for view in (views.features, views.diffused, views.by_links))
    # The answers choose their own view of the graph, so a start that misjudged the links cannot discredit them.
    everything = np.hstack([text, diffused, by_links]) / 1.5
    candidates = [leave_one_out(view, said, ridge) for view in (diffused, everything) for ridge in _RIDGES]
    predicted = min(candidates, key=lambda scores: ((scores - said) ** 2).sum())

    predictability, sigmas = _agreement(predicted.argmax(1), labels)
    consistency, slips = _consistency(predicted, labels)
    text_bias = views.link_weight * ramp(_text_share(text, diffused, said), 0.12, 0.36)
    measured = Trust(0.0, "", predictability, sigmas, consistency, slips, text_bias)
    weight = weight_of(measured)
    return replace(measured, weight=weight, verdict=_verdict(weight, slips, text_bias))


def weight_of(measured: Trust, consistent: tuple[float, float] = (0.7, 0.88)) -> float:
    """`consistent` is the range of consistency over which trust rises."""
    weight = ramp(measured.significance, 2, 6) * ramp(measured.consistency, *consistent)
    weight *= (1 - 0.5 * measured.slips) * (1 - 0.6 * measured.text_bias)
    return weight if weight > _NEGLIGIBLE else 0.0


def leave_one_out(features: np.ndarray, targets: np.ndarray, ridge: float) -> np.ndarray:
    """Each row's prediction by a ridge regression, with intercept, fitted on all the other rows."""
    centred = features.astype(np.float64) - features.mean(0, dtype=np.float64)
    spread = np.linalg.solve(centred.T @ centred + ridge * np.eye(centred.shape[1]), centred.T)
    leverage = np.einsum("ij,ji->i", centred, spread) + 1 / len(centred)
    fitted = centred @ (spread @ targets) + targets.mean(0)
    return targets - (targets - fitted) / (1 - leverage)[:, None]


def _agreement(predicted: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Cohen's kappa, and by how many standard deviations it beats chance."""
    chance = (np.bincount(labels) / len(labels))[predicted].mean()
    excess = (predicted == labels).mean() - chance
    return float(excess / (1 - chance)), float(excess / np.sqrt(chance * (1 - chance) / len(labels)))


def _consistency(predicted: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Fit answer ~ (1 − slips)·softmax(sharpness·predicted) + slips/K.

    Random slips average out in training. Answers that waver between rival classes do not, and leave the softmax flat.
    """
    rows, label_count = np.arange(len(labels)), predicted.shape[1]

    def surprise(parameters: np.ndarray) -> float:
        log_sharpness, slips = parameters
        usual = softmax(np.exp(log_sharpness) * predicted, axis=1)[rows, labels]
        return -np.log((1 - slips) * usual + slips / label_count).mean()

    log_sharpness, slips = minimize(surprise, [2.0, 0.1], bounds=[(-1, 4), (0.001, 0.5)]).x
    top = softmax(np.exp(log_sharpness) * predicted, axis=1).max(1)
    return float(top[top >= np.median(top)].mean()), float(slips)


def _text_share(text: np.ndarray, diffused: np.ndarray, said: np.ndarray) -> float:
    """A true class shows in a node's neighbourhood. What only its own wording predicts is the reader's habit."""
    usual = said.mean(0)
    predictors = np.stack([(leave_one_out(view, said, ridge=2) - usual).ravel() for view in (text, diffused)], axis=1)
    from_text, from_links = nnls(predictors, (said - usual).ravel())[0]
    return float(from_text / max(from_text + from_links, 1e-9))


def _verdict(weight: float, slips: float, text_bias: float) -> str:
    if weight == 0:
        return "The answers were not reliable enough to use, so the start was kept."
    if weight > 0.85:
        return "The answers were consistent, and were followed closely."
    if text_bias > 0.5:
        return "The answers followed the wording more than the links, so they were used with caution."
    if slips > 0.15:
        return f"About {slips:.0%} of the answers looked like random slips; their common trend was used."
    return "The answers were only partly consistent, so they were used with caution."
