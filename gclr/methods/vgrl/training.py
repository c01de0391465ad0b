"""The VGRL loop: predict a mini-batch, propose, merge, and keep the new codebook if validation does no worse."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gclr.codebook import Codebook
from gclr.evidence.table import NO_ANSWER
from gclr.methods.vgrl.enhancer import Enhancer
from gclr.methods.vgrl.optimizer import Optimizer, Proposal
from gclr.methods.vgrl.predictor import Predictions, Predictor
from gclr.methods.vgrl.split import Labelled, class_by_class
from gclr.settings import LearnSettings

_CALIBRATION_NODES = 32  # fit nodes make up the number where there are fewer validation nodes


@dataclass(frozen=True)
class Candidate:
    """A codebook, and how the predictor did with it on the validation nodes."""

    codebook: Codebook
    predictions: Predictions  # the validation nodes come first
    accuracy: float | None
    true_class_probability: float

    @property
    def score(self) -> tuple[float, int, float]:
        """At equal accuracy a description is worth more than none, even where the names alone sufficed."""
        described = sum(bool(concept.description) for concept in self.codebook.classes)
        return self.accuracy or 0.0, described, self.true_class_probability


@dataclass(frozen=True)
class Verdict:
    node: str
    given_label: str
    predicted_label: str | None
    reasoning: str | None


@dataclass(frozen=True)
class Change:
    name: str
    before: str
    after: str


@dataclass(frozen=True)
class Step:
    """Step 0 only scores the codebook that learning starts from."""

    step: int
    validation_accuracy: float | None  # of this step's codebook, accepted or not
    accepted: bool
    predictions: list[Verdict] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    failed: int = 0  # replies that were lost, cut off, refusals or nonsense


def calibration_count(fit: Labelled, validation: Labelled) -> int:
    """The nodes on which each codebook is tried."""
    return max(len(validation), min(_CALIBRATION_NODES, len(validation) + len(fit)))


class Training:
    """`guess` gives some nodes' classes by the graph model, which knows the fit labels alone."""

    def __init__(
        self,
        roles: tuple[Enhancer, Predictor, Optimizer],
        settings: LearnSettings,
        fit: Labelled,
        validation: Labelled,
        guess: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._enhancer, self._predictor, self._optimizer = roles
        self._settings, self._fit, self._validation = settings, fit, validation
        self._random = np.random.default_rng([settings.seed, 1])
        in_order = np.concatenate([validation.nodes, fit.nodes[class_by_class(fit, self._random)]])
        self._calibration_nodes = in_order[: calibration_count(fit, validation)]
        self._guessed = guess(self._calibration_nodes)

    def run(self, codebook: Codebook) -> Iterator[tuple[Step, Candidate]]:
        """Each step, with the codebook that stands after it. When validated, that is always the best so far."""
        settings, failed_before, stale = self._settings, self._failures(), 0
        current = self._validate(codebook)
        yield Step(0, current.accuracy, True, failed=self._failures() - failed_before), current
        for number, batch in zip(
            range(1, settings.step_limit(len(codebook.classes)) + 1), self._batches(), strict=False
        ):
            step, candidate = self._step(number, batch, current)
            stale = 0 if candidate.score[0] > current.score[0] else stale + 1
            current = candidate if step.accepted else current
            yield step, current
            # With many classes, several steps pass before each has had its turn.
            all_met = number * settings.batch_size >= len(set(self._fit.classes))
            if settings.accept == "validated" and stale >= settings.patience and all_met:
                return

    def _step(self, number: int, batch: Labelled, current: Candidate) -> tuple[Step, Candidate]:
        before, failed_before, seed = current.codebook, self._failures(), int(self._random.integers(2**31))
        readings = self._enhancer.read(batch.nodes)
        predictions = self._predictor.predict(before, readings, current.predictions.prior)
        proposals = self._optimizer.propose(before, readings, batch.classes.tolist(), predictions, seed)
        after = self._optimizer.merge(before, proposals, seed)
        changes = [
            Change(old.name, old.description, new.description)
            for old, new in zip(before.classes, after.classes, strict=True)
            if old != new
        ]
        candidate = self._validate(after) if changes else current
        accepted = bool(changes) and (self._settings.accept == "always" or candidate.score >= current.score)
        verdicts = [
            Verdict(reading.node_id, before.names[true], None if said == NO_ANSWER else before.names[said], reasoning)
            for reading, true, said, reasoning in zip(
                readings, batch.classes, predictions.classes, predictions.reasoning, strict=True
            )
        ]
        failed = self._failures() - failed_before
        return Step(number, candidate.accuracy, accepted, verdicts, proposals, changes, failed), candidate

    def _validate(self, codebook: Codebook) -> Candidate:
        nodes, validation = self._calibration_nodes, self._validation
        predictions = self._predictor.calibrate(codebook, self._enhancer.read(nodes), self._guessed)
        of_true_class = predictions.probabilities[np.arange(len(validation)), validation.classes]
        accuracy = validation.accuracy(predictions.classes[: len(validation)])
        return Candidate(codebook, predictions, accuracy, float(of_true_class.sum() / max(len(validation), 1)))

    def _batches(self) -> Iterator[Labelled]:
        size = min(self._settings.batch_size, len(self._fit))
        rows = itertools.chain.from_iterable(class_by_class(self._fit, self._random) for _ in itertools.count())
        while True:
            yield self._fit.where(np.unique(list(itertools.islice(rows, size))))

    def _failures(self) -> int:
        return sum(model.unusable for model in {self._predictor.model, self._optimizer.model})
