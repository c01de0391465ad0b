"""The predictor: the frozen model, reading a codebook, decides a node's class."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from gclr.codebook import Codebook, spoken
from gclr.evidence.table import NO_ANSWER
from gclr.llm.calibration import mean_by_group
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import BLANKS, Document, Prompt, Templates
from gclr.llm.reasoning import after_reasoning
from gclr.llm.requests import Choose
from gclr.methods.vgrl.descriptions import telling_words
from gclr.methods.vgrl.enhancer import Reading
from gclr.settings import PredictorSettings
from gclr.views.keywords import stems

_SCORED_WORDS = 400  # of all descriptions together
_ECHOED_CHARACTERS = 200
_LONGEST_DESCRIPTION = 4000
_MATCHED_WORDS = 5


@dataclass(frozen=True, eq=False)
class Options:
    """What the model scores under one codebook: the classes' names, then the words of their descriptions."""

    texts: tuple[str, ...]
    words: np.ndarray  # [options, classes]: whether it is a word of that class's description
    listed: list[dict[str, object]]  # the classes, as the prompt shows them

    @classmethod
    @functools.lru_cache(maxsize=64)
    def of(cls, codebook: Codebook, with_words: bool) -> "Options":
        names = [spoken(name) for name in codebook.names]
        named, by_class = stems(" ".join(names)), []
        for name, concept in zip(names, codebook.classes, strict=True):
            # "Unlike neural networks, …" is no reason to expect "neural".
            others = named - stems(name)
            words = [word for word, stem in _stemmed_words(concept.description) if not stem & others]
            by_class.append(words[: _SCORED_WORDS // len(names)] if with_words else [])
        texts = tuple(dict.fromkeys([*names, *(word for words in by_class for word in words)]))
        listed: list[dict[str, object]] = [
            {"name": " ".join(each.name.split()), "description": _on_one_line(each.description)}
            for each in codebook.classes
        ]
        return cls(texts, np.array([[text in words for words in by_class] for text in texts]), listed)

    def by_class(self, scores: np.ndarray, word_weight: float) -> np.ndarray:
        """A class scores by its name, and by the words of its description. The options are on the last axis."""
        scores = scores - scores.mean(-1, keepdims=True)
        # Two more in the divisor keep a description of very few words from swinging the furthest.
        return scores[..., : len(self.listed)] + word_weight * (scores @ self.words) / (self.words.sum(0) + 2)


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
    settings: PredictorSettings
    example: str | None
    _forms: dict[object, Prompt] = field(default_factory=dict)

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

    def raw_scores(
        self, options: Sequence[Options], readings: Sequence[Reading]
    ) -> tuple[list[np.ndarray | None], list[str | None]]:
        """Uncalibrated scores of each node's own classes, None where the model failed; and the reasoning."""
        scores, reasoning = self._ask(options, readings)
        weight = self.settings.word_weight
        return [
            None if row is None else each.by_class(row, weight) for each, row in zip(options, scores, strict=True)
        ], reasoning

    def options(self, codebook: Codebook) -> Options:
        return Options.of(codebook, self.settings.word_weight > 0)

    def _score(self, codebook: Codebook, readings: Sequence[Reading]) -> tuple[Options, np.ndarray, list[str | None]]:
        """The log-probability of each option for each node; NaN where the model failed."""
        options = self.options(codebook)
        rows, reasoning = self._ask([options] * len(readings), readings)
        return options, np.array([np.full(len(options.texts), np.nan) if r is None else r for r in rows]), reasoning

    def _ask(
        self, options: Sequence[Options], readings: Sequence[Reading]
    ) -> tuple[list[np.ndarray | None], list[str | None]]:
        settings, subjects = self.settings, [reading.node_id for reading in readings]
        questions = list(map(self.question, options, readings))
        reasoning: list[str | None] = [None] * len(questions)
        if settings.reasoning != "none":
            example = self.example and Document(self.example)
            request = self.templates.render(settings.reasoning, about=settings.about, example=example)
            questions, reasoning = after_reasoning(self.model, questions, request, subjects, settings.temperature)
        replies = self.model.choose(questions, subjects)
        return [None if reply is None else np.log(reply.clip(1e-300)) for reply in replies], reasoning

    def question(self, options: Options, reading: Reading) -> Choose:
        """Small models judge best what they have just said, so the reply opens with the document's first words."""
        opening = Document.excerpt(reading.document.text, _ECHOED_CHARACTERS)
        linked = reading.linked and Document.excerpt(reading.linked.text, 2 * _ECHOED_CHARACTERS)
        documents = (reading.document, reading.linked, opening, linked)
        facts = (reading.linked_classes, documents[:2] == documents[2:])
        if self._has_users_template:  # which may look into a document
            return Choose(self._render(options, documents, *facts), options.texts)
        # Jinja would take half of the time that a question costs, so it fills in all but the documents once.
        if (key := (options, linked is None, *facts)) not in self._forms:
            blanks = [document and blank for document, blank in zip(documents, BLANKS, strict=True)]
            self._forms[key] = self._render(options, blanks, *facts)
        return Choose(self._forms[key].filled(documents), options.texts)

    @functools.cached_property
    def _has_users_template(self) -> bool:
        return self.templates.is_replaced("predict")

    def _render(
        self, options: Options, documents: Sequence[Document | None], linked_classes: Sequence[str], is_short: bool
    ) -> Prompt:
        echo = self.settings.reasoning == "none"  # or the reasoning opens it
        return self.templates.render(
            "predict",
            about=self.settings.about,
            classes=options.listed,
            document=documents[0],
            linked=documents[1],
            linked_classes=linked_classes,
            echo={"document": documents[2], "linked": documents[3]} if echo else None,
            echo_is_whole=echo and is_short,
            keywords=self.settings.word_weight > 0,
        )

    def _decide(
        self, options: Options, scores: np.ndarray, reasoning: list[str | None], prior: np.ndarray
    ) -> Predictions:
        """What counts is how much more than usual the model expects each option."""
        surprise = np.nan_to_num(scores - prior)
        surprise -= surprise.mean(1, keepdims=True)
        probabilities = softmax(options.by_class(surprise, self.settings.word_weight), axis=1)
        matched = [
            [options.texts[at] for at in np.argsort(-row) if options.words[at, chosen] and row[at] > 0][:_MATCHED_WORDS]
            for row, chosen in zip(surprise, probabilities.argmax(1), strict=True)
        ]
        return Predictions(probabilities * ~np.isnan(scores[:, :1]), matched, reasoning, prior)


@functools.lru_cache(maxsize=4096)
def _stemmed_words(description: str) -> list[tuple[str, set[str]]]:
    return [(word, stems(word)) for word in telling_words(description)]


def _on_one_line(description: str) -> Document | None:
    return Document.excerpt(description, _LONGEST_DESCRIPTION) if description else None
