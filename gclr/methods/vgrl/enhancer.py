"""The enhancer: what the predictor reads about a node besides its own text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gclr.io.graph import Graph
from gclr.llm.model import LanguageModel, decoded_as, one_sentence
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.methods.vgrl.descriptions import flaw_in
from gclr.methods.vgrl.neighbourhoods import Neighbourhood, Reader
from gclr.settings import PredictorSettings, StrictModel

SUMMARY_CHARACTERS = 160


class Summary(StrictModel):
    topics: str = decoded_as(one_sentence(SUMMARY_CHARACTERS))


@dataclass(frozen=True)
class Reading:
    """A node as the predictor and the optimizer see it."""

    node_id: str
    document: Document
    linked: Document | None  # the neighbours' summary, or their openings
    linked_classes: tuple[str, ...]

    @classmethod
    def of(cls, around: Neighbourhood, summary: str | None = None) -> "Reading":
        linked = summary or "; ".join(opening.text for opening in around.openings)
        return cls(around.node_id, around.document, Document(linked) if linked else None, around.linked_classes)


@dataclass
class Enhancer:
    """Each node is read once."""

    graph: Graph
    model: LanguageModel
    templates: Templates
    reader: Reader
    _readings: dict[int, Reading] = field(default_factory=dict)

    def read(self, nodes: np.ndarray) -> list[Reading]:
        unread = [node for node in dict.fromkeys(nodes.tolist()) if node not in self._readings]
        around = self.reader.neighbourhoods(self.graph, np.array(unread, int))
        self._readings.update(
            zip(unread, enhance(self.model, self.templates, self.reader.settings, around), strict=True)
        )
        return [self._readings[node] for node in nodes.tolist()]


def enhance(
    model: LanguageModel, templates: Templates, settings: PredictorSettings, neighbourhoods: Sequence[Neighbourhood]
) -> list[Reading]:
    """Where there is no summary, or it failed, the openings stand in for it."""
    summarised = [each for each in neighbourhoods if each.openings and settings.context == "summary"]
    prompts = [summary_prompt(templates, settings, each) for each in summarised]
    subjects = [each.node_id for each in summarised]
    replies = model.write(prompts, Summary, subjects, max_tokens=SUMMARY_CHARACTERS + 20) if prompts else []
    summaries = {
        node_id: reply.topics
        for node_id, prompt, reply in zip(subjects, prompts, replies, strict=True)
        if reply is not None and model.passes(flaw_in(reply.topics, prompt.message))
    }
    return [Reading.of(each, summaries.get(each.node_id)) for each in neighbourhoods]


def summary_prompt(templates: Templates, settings: PredictorSettings, around: Neighbourhood) -> Prompt:
    return templates.render("enhance", about=settings.about, document=around.document, linked=list(around.openings))
