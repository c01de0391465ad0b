"""The optimizer proposes descriptions from single nodes; the summarizer merges a batch's proposals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pydantic

from gclr.codebook import Codebook, Concept
from gclr.evidence.table import NO_ANSWER
from gclr.llm.model import LanguageModel, decoded_as, one_sentence
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.methods.vgrl.descriptions import compose, flaw_in, sentence_of, whole_sentence
from gclr.methods.vgrl.enhancer import Reading
from gclr.methods.vgrl.predictor import Predictions
from gclr.settings import LearnSettings, StrictModel

_REASON_CHARACTERS = 140
_SHORTEST = 25  # or a small model answers with the class's name
_SHOWN_TERMS, _SHOWN_NAMES = 10, 60


@dataclass(frozen=True)
class Proposal:
    node: str
    name: str
    description: str
    reason: str


@dataclass(frozen=True)
class Optimizer:
    model: LanguageModel
    templates: Templates
    settings: LearnSettings
    terms: Sequence[Sequence[str]]  # of each class
    is_capable: bool = False  # it can contrast classes, and ends its sentences by itself

    def propose(
        self,
        codebook: Codebook,
        readings: Sequence[Reading],
        given: Sequence[int],
        predictions: Predictions,
        seed: int,
    ) -> list[Proposal]:
        """One proposal for each node's true class and, after an error, one for the class that was predicted."""
        cases = [
            (reading, target, true, predicted, reasoning)
            for reading, true, predicted, reasoning in zip(
                readings, given, predictions.classes.tolist(), predictions.reasoning, strict=True
            )
            if predicted != NO_ANSWER
            for target in dict.fromkeys((true, predicted))
        ]
        prompts = [
            self.templates.render(
                "optimize",
                **self._about_class(codebook, target),
                document=reading.document,
                linked=reading.linked,
                reasoning=reasoning and Document(reasoning),
                true_name=codebook.names[true],
                predicted_name=codebook.names[predicted],
            )
            for reading, target, true, predicted, reasoning in cases
        ]
        replies = self._write(codebook, prompts, [case[0].node_id for case in cases], seed, lesson=_REASON_CHARACTERS)
        return [
            Proposal(reading.node_id, codebook.names[target], self._sentence(reply), _reason(reply))
            for (reading, target, *_), reply in zip(cases, replies, strict=True)
            if reply is not None and self._is_sound(reply, codebook, target, [reading.document.text])
        ]

    def merge(self, codebook: Codebook, proposals: Sequence[Proposal], seed: int) -> Codebook:
        """Names and order never pass through the model. A class with nothing usable keeps its description."""
        by_class = {
            index: said
            for index, name in enumerate(codebook.names)
            if (said := list(dict.fromkeys(each.description for each in proposals if each.name == name)))
        }
        if self.settings.summarizer:
            sentences = self._summarize(codebook, by_class, seed)
        else:
            sentences = {at: whole_sentence(" ".join(said), self._sentence_characters) for at, said in by_class.items()}
        classes = list(codebook.classes)
        for index, sentence in sentences.items():
            description = compose(sentence, self.terms[index], self.settings.description_characters)
            classes[index] = Concept(name=classes[index].name, description=description)
        return Codebook(classes=tuple(classes))

    def _summarize(self, codebook: Codebook, by_class: dict[int, list[str]], seed: int) -> dict[int, str]:
        prompts = [
            self.templates.render("summarize", **self._about_class(codebook, at), proposals=list(map(Document, said)))
            for at, said in by_class.items()
        ]
        replies = self._write(codebook, prompts, [f"class {codebook.names[index]}" for index in by_class], seed)
        return {
            index: self._sentence(reply)
            for (index, said), reply in zip(by_class.items(), replies, strict=True)
            if reply is not None and self._is_sound(reply, codebook, index, said)
        }

    def _about_class(self, codebook: Codebook, index: int) -> dict[str, Any]:
        current = sentence_of(codebook.classes[index].description)
        return {
            "about": self.settings.about,
            "language": self.settings.language,
            "instructions": self.settings.instructions,
            "name": codebook.names[index],
            "description": Document.excerpt(current, len(current)) if current else None,
            "terms": self.terms[index][:_SHOWN_TERMS],
            "others": [name for name in codebook.names if name != codebook.names[index]][:_SHOWN_NAMES]
            * self.is_capable,
        }

    def _write(
        self, codebook: Codebook, prompts: list[Prompt], subjects: list[str], seed: int, **earlier_fields: int
    ) -> list[Any]:
        # A small model gets room to run over, and its sentence is cut by us, between clauses.
        lengths = {**earlier_fields, "definition": self._sentence_characters + (-1 if self.is_capable else 20)}
        dotted = self.is_capable or any("." in name for name in codebook.names)
        fields: dict[str, Any] = {
            name: (str, decoded_as(one_sentence(longest, _SHORTEST, dotted))) for name, longest in lengths.items()
        }
        return self.model.write(
            prompts,
            pydantic.create_model("Revision", __base__=StrictModel, **fields),
            subjects,
            max_tokens=sum(lengths.values()) + 30,
            temperature=self.settings.temperature,
            seed=seed,
        )

    def _is_sound(self, reply: Any, codebook: Codebook, index: int, shown: Sequence[str]) -> bool:
        concept = codebook.classes[index]
        evidence = " ".join([concept.name, sentence_of(concept.description), *self.terms[index], *shown])
        return self.model.passes(flaw_in(reply.definition, None if self.settings.language else evidence))

    def _sentence(self, reply: Any) -> str:
        return whole_sentence(reply.definition, self._sentence_characters)

    @property
    def _sentence_characters(self) -> int:
        """Where terms follow a small model's sentence, they get the larger part."""
        cap = self.settings.description_characters
        return max(cap * (4 if self.is_capable else 2) // 5, 50) if self.settings.terms else cap


def _reason(reply: Any) -> str:
    return whole_sentence(reply.lesson, _REASON_CHARACTERS - 10)
