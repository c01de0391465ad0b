"""The enhancer and the predictor, as they ask about many nodes for `label` and for `learn`."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pydantic

from gclr.codebook import Codebook, spoken
from gclr.evidence.beliefs import likeliest
from gclr.evidence.table import NO_ANSWER
from gclr.io.graph import Graph
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Prompt, Templates
from gclr.methods.vgrl.bundles import Bundler
from gclr.methods.vgrl.enhancer import Reading, enhance
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.predictor import Options, Predictor
from gclr.settings import StrictModel

KEPT_BY_LEARN = 4
_MOST_LISTED = 8
_RULED_OUT = -700.0


@dataclass(frozen=True)
class _Roles:
    templates: Templates
    reader: Reader
    example: str | None
    codebook: Codebook

    def _read(self, model: LanguageModel, graph: Graph, nodes: np.ndarray) -> tuple[Predictor, list[Reading]]:
        settings = self.reader.settings
        readings = enhance(model, self.templates, settings, self.reader.neighbourhoods(graph, nodes))
        return Predictor(model, self.templates, settings, self.example), readings


@dataclass(frozen=True)
class LabelQuestioner(_Roles):
    """Its scores are those of the offered classes, before calibration."""

    bundler: Bundler | None = None

    def __call__(
        self, model: LanguageModel, graph: Graph, nodes: np.ndarray, offered: np.ndarray
    ) -> list[dict[str, Any] | None]:
        (predictor, readings), classes = self._read(model, graph, nodes), self.codebook.classes
        options_of = functools.cache(lambda own: predictor.options(Codebook(classes=tuple(classes[at] for at in own))))
        options = [options_of(tuple(own)) for own in offered.tolist()]
        replies: dict[int, dict[str, Any] | None] = {}

        def ask_alone(rows: Iterable[int]) -> list[int]:
            rows = [row for row in rows if row not in replies]
            scores, reasoning = predictor.raw_scores([options[row] for row in rows], [readings[row] for row in rows])
            for row, own, thought in zip(rows, scores, reasoning, strict=True):
                replies[row] = None if own is None else {"scores": own, "reasoning": thought}
            return [
                NO_ANSWER if own is None else offered[at, own.argmax()] for at, own in zip(rows, scores, strict=True)
            ]

        if self.bundler:
            bundled = self.bundler(model, readings, list(map(predictor.question, options, readings)), ask_alone)
            replies |= {row: _certain(offered[row], place) for row, place in bundled.items() if not replies.get(row)}
        ask_alone(range(len(nodes)))
        return [replies[row] for row in range(len(nodes))]


def _certain(offered: np.ndarray, place: int) -> dict[str, Any]:
    """As a single answer without probabilities is. A bundle lists all classes, so this one may not be shortlisted."""
    offered = offered if place in offered else np.append(offered[:-1], place)
    return {"offered": offered, "scores": np.where(offered == place, 0.0, _RULED_OUT)}


class MultiLabelQuestioner(_Roles):
    """The model lists a node's classes. Their scores fall from 1 in that order, and those of the others are 0."""

    def __call__(
        self, model: LanguageModel, graph: Graph, nodes: np.ndarray, offered: np.ndarray
    ) -> list[dict[str, Any] | None]:
        readings = self._read(model, graph, nodes)[1]
        prompts = [self.prompt(reading, own) for reading, own in zip(readings, offered.tolist(), strict=True)]
        names = tuple(self.codebook.names)
        schema = _topics(names, are_all_offered=offered.shape[1] == len(names))
        tokens = _MOST_LISTED * (max(len(each.encode()) for each in names) // 2 + 4)
        replies = model.write(prompts, schema, [each.node_id for each in readings], max_tokens=tokens)
        found: list[dict[str, Any] | None] = []
        for reply, own in zip(replies, offered, strict=True):
            ranks = {place: 1 / rank for rank, place in enumerate(reply.places if reply else (), 1)}
            scores = np.array([ranks.get(place, 0.0) for place in own.tolist()])
            found.append({"scores": scores} if scores.any() else None)
        return found

    def prompt(self, reading: Reading, offered: Sequence[int]) -> Prompt:
        listed = Options.of(self.codebook, False).listed
        shown = {"classes": [listed[at] for at in offered], "document": reading.document, "linked": reading.linked}
        return self.templates.render("list_topics", about=self.reader.settings.about, **shown)


@functools.lru_cache(maxsize=8)
def _topics(names: tuple[str, ...], are_all_offered: bool) -> Any:
    places = {spoken(name): place for place, name in enumerate(names)}
    guide: dict[str, Any] = {"minItems": 1, "maxItems": _MOST_LISTED}
    guide |= {"items": {"type": "string", "enum": list(names)}} if are_all_offered else {}

    class Topics(StrictModel):
        topics: list[str] = pydantic.Field(json_schema_extra=guide)

        @property
        def places(self) -> list[int]:
            return list(dict.fromkeys(places[name] for name in map(spoken, self.topics) if name in places))

        @pydantic.model_validator(mode="after")
        def _check_named(self) -> Self:
            if not self.places:
                raise ValueError("it names none of the classes")
            return self

    return Topics


@dataclass(frozen=True)
class LearnQuestioner(_Roles):
    """It offers all classes, and keeps the likeliest with their probabilities."""

    prior: np.ndarray

    def __call__(
        self, model: LanguageModel, graph: Graph, nodes: np.ndarray, offered: np.ndarray
    ) -> list[dict[str, Any] | None]:
        predictor, readings = self._read(model, graph, nodes)
        said = predictor.predict(self.codebook, readings, self.prior)
        notes = zip(said.reasoning, said.matched_words, readings, strict=True)
        return [
            {"offered": kept, "scores": row[kept], "reasoning": thought, "matched_words": words}
            | {"context": reading.linked and reading.linked.text}
            if row.any()
            else None
            for row, kept, (thought, words, reading) in zip(
                said.probabilities, likeliest(said.probabilities, KEPT_BY_LEARN)[:, :KEPT_BY_LEARN], notes, strict=True
            )
        ]
