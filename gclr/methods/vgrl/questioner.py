"""The enhancer and the predictor, as they ask about many nodes for `label` and for `learn`."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gclr.codebook import Codebook
from gclr.evidence.beliefs import likeliest
from gclr.io.graph import Graph
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Templates
from gclr.methods.vgrl.enhancer import Reading, enhance
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.predictor import Predictor

KEPT_BY_LEARN = 4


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


class LabelQuestioner(_Roles):
    """Its scores are those of the offered classes, before calibration."""

    def __call__(
        self, model: LanguageModel, graph: Graph, nodes: np.ndarray, offered: np.ndarray
    ) -> list[dict[str, Any] | None]:
        (predictor, readings), classes = self._read(model, graph, nodes), self.codebook.classes
        options = functools.cache(lambda own: predictor.options(Codebook(classes=tuple(classes[at] for at in own))))
        scores, reasoning = predictor.raw_scores([options(tuple(own)) for own in offered.tolist()], readings)
        return [
            None if row is None else {"scores": row, "reasoning": thought}
            for row, thought in zip(scores, reasoning, strict=True)
        ]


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
