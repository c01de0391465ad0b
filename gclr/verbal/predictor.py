"""The predictor: the frozen model, reading a codebook, decides a node's class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from gclr.codebook import Codebook
from gclr.errors import GclrError
from gclr.feedback.answers import NO_ANSWER
from gclr.graph.keywords import stems
from gclr.llm.calibration import mean_by_group
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Document, Templates
from gclr.llm.reasoning import after_reasoning
from gclr.llm.requests import Choose
from gclr.settings import LearnSettings
from gclr.verbal.descriptions import telling_words
from gclr.verbal.enhancer import Reading
from gclr.verbal.split import spoken

_SCORED_WORDS = 400  # of all descriptions together
_ECHOED_CHARACTERS = 200
_LONGEST_DESCRIPTION = 4000
_MATCHED_WORDS = 5


@dataclass(frozen=True)
class Options:
    """What the model scores under one codebook: the classes' names, then the words of their descriptions."""

    texts: tuple[str, ...]
    words: np.ndarray  # [options, classes]: whether it is a word of that class's description

    @classmethod
    def of(cls, codebook: Codebook, with_words: bool) -> "Options":
        names = [spoken(name) for name in codebook.names]
        named, by_class = stems(" ".join(names)), []
        for name, concept in zip(names, codebook.classes, strict=True):
            # "Unlike neural networks, …" is no reason to expect "neural".
            words = [word for word in telling_words(concept.description) if not stems(word) & (named - stems(name))]
            by_class.append(words[: _SCORED_WORDS // len(names)] if with_words else [])
        texts = tuple(dict.fromkeys([*names, *(word for words in by_class for word in words)]))
        return cls(texts, np.array([[text in words for words in by_class] for text in texts]))


@dataclass(frozen=True)
class Predictions:
    probabilities: np.ndarray  # [nodes, classes]; all zero where the model failed
    matched_words: list[list[str]]  # of the chosen class's description: those that the model expected most
    reasoning: list[str | None]
    prior: np.ndarray  # the usual score of each option, which was taken off

    @property
    def classes(self) -> np.ndarray:
        return np.where(self.probabilities.any(1), self.probabilities.argmax(1), NO_ANSWER)


@dataclass(frozen=True)
class Predictor:
    model: LanguageModel
    templates: Templates
    settings: LearnSettings
    example: str | None

    def calibrate(self, codebook: Codebook, readings: Sequence[Reading], groups: np.ndarray) -> Predictions:
        """Predict, and fit the prior on these same nodes. `groups` is a rough guess at their classes, not a label."""
        options, scores, reasoning = self._score(codebook, readings)
        answered = ~np.isnan(scores[:, 0])
        prior = np.zeros(scores.shape[1])
        if self.settings.calibrate and answered.sum() > 1:
            prior = mean_by_group(scores[answered], groups[answered])
        return self._decide(options, scores, reasoning, prior)

    def predict(self, codebook: Codebook, readings: Sequence[Reading], prior: np.ndarray) -> Predictions:
        return self._decide(*self._score(codebook, readings), prior)

    def _score(self, codebook: Codebook, readings: Sequence[Reading]) -> tuple[Options, np.ndarray, list[str | None]]:
        """The log-probability of each option for each node; NaN where the model failed."""
        settings, subjects = self.settings, [reading.node_id for reading in readings]
        options = Options.of(codebook, settings.word_weight > 0)
        questions = [self._question(codebook, reading, options) for reading in readings]
        reasoning: list[str | None] = [None] * len(questions)
        if settings.reasoning != "none":
            example = self.example and Document(self.example)
            request = self.templates.render(settings.reasoning, about=settings.about, example=example)
            questions, reasoning = after_reasoning(self.model, questions, request, subjects, settings.temperature)
        scores = np.full((len(questions), len(options.texts)), np.nan)
        for row, reply in enumerate(self.model.choose(questions, subjects)):
            if reply is not None:
                scores[row] = np.log(reply.clip(1e-300))
        if 2 * (failed := np.isnan(scores[:, 0]).sum()) > max(len(questions), 2):
            raise GclrError(f"The predictor failed on {failed} of {len(questions)} nodes: {self.model.last_error}")
        return options, scores, reasoning

    def _question(self, codebook: Codebook, reading: Reading, options: Options) -> Choose:
        """Small models judge best what they have just said, so the reply opens with the document's first words."""
        opening = Document.excerpt(reading.document.text, _ECHOED_CHARACTERS)
        linked = reading.linked and Document.excerpt(reading.linked.text, 2 * _ECHOED_CHARACTERS)
        echo = self.settings.reasoning == "none"  # or the reasoning opens it
        prompt = self.templates.render(
            "predict",
            about=self.settings.about,
            classes=[
                {"name": " ".join(each.name.split()), "description": _on_one_line(each.description)}
                for each in codebook.classes
            ],
            document=reading.document,
            linked=reading.linked,
            linked_classes=reading.linked_classes,
            echo={"document": opening, "linked": linked} if echo else None,
            echo_is_whole=echo and (opening, linked) == (reading.document, reading.linked),
            keywords=self.settings.word_weight > 0,
        )
        return Choose(prompt, options.texts)

    def _decide(
        self, options: Options, scores: np.ndarray, reasoning: list[str | None], prior: np.ndarray
    ) -> Predictions:
        """A class scores by how much more than usual the model expects its name, and the words of its description."""
        surprise = np.nan_to_num(scores - prior)
        surprise -= surprise.mean(1, keepdims=True)
        # Two more in the divisor keep a description of very few words from swinging the furthest.
        by_words = surprise @ options.words / (options.words.sum(0) + 2)
        probabilities = softmax(surprise[:, : by_words.shape[1]] + self.settings.word_weight * by_words, axis=1)
        matched = [
            [options.texts[at] for at in np.argsort(-row) if options.words[at, chosen] and row[at] > 0][:_MATCHED_WORDS]
            for row, chosen in zip(surprise, probabilities.argmax(1), strict=True)
        ]
        return Predictions(probabilities * ~np.isnan(scores[:, :1]), matched, reasoning, prior)


def _on_one_line(description: str) -> Document | None:
    return Document.excerpt(description, _LONGEST_DESCRIPTION) if description else None
