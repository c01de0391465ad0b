"""The enhancer: what the predictor reads about a node besides its own text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pydantic

from gclr.graph.graph import Graph
from gclr.llm.model import LanguageModel, one_sentence
from gclr.llm.prompt import Document, Templates
from gclr.settings import LearnSettings, StrictModel
from gclr.verbal.descriptions import flaw_in

_SUMMARY_CHARACTERS = 160


class Summary(StrictModel):
    topics: str = pydantic.Field(pattern=one_sentence(_SUMMARY_CHARACTERS))


@dataclass(frozen=True)
class Reading:
    """A node as the predictor and the optimizer see it."""

    node_id: str
    document: Document
    linked: Document | None  # the neighbours' summary, or their openings
    linked_classes: tuple[str, ...]  # of the neighbours that are fit nodes, the commonest first


@dataclass
class Enhancer:
    """`fit_labels` are the only labels that it is given. Each node is read once."""

    graph: Graph
    model: LanguageModel
    templates: Templates
    settings: LearnSettings
    characters: int
    fit_labels: Mapping[int, str]
    _readings: dict[int, Reading] = field(default_factory=dict)

    def read(self, nodes: np.ndarray) -> list[Reading]:
        around = {node: self._neighbours(node) for node in nodes.tolist() if node not in self._readings}
        openings = {node: self._openings(neighbours) for node, neighbours in around.items()}
        summaries = self._summaries(openings) if self.settings.context == "summary" else {}
        for node, text in zip(around, self.graph.texts(list(around)), strict=True):
            linked = summaries.get(node) or "; ".join(opening.text for opening in openings[node])
            known = Counter(self.fit_labels[other] for other in around[node] if other in self.fit_labels)
            self._readings[node] = Reading(
                self.graph.ids[node],
                Document.excerpt(text, self.characters),
                Document(linked) if linked else None,
                tuple(name for name, _ in known.most_common()) if self.settings.neighbour_labels else (),
            )
        return [self._readings[node] for node in nodes.tolist()]

    def _neighbours(self, node: int) -> list[int]:
        """Nearer ones first, and never the node itself. Seeded by the node alone, so that runs share summaries."""
        wanted, random = self.settings.neighbours, np.random.default_rng(node)
        found, ring = [node], np.array([node])
        for _ in range(0 if self.settings.context == "node" else self.settings.hops):
            if len(found) > wanted:
                break
            ring = random.permutation(np.setdiff1d(self.graph.adjacency[ring].indices, found))
            found += ring.tolist()
        return found[1 : wanted + 1]

    def _openings(self, neighbours: list[int]) -> list[Document]:
        return [Document.excerpt(text, self.characters // 3) for text in self.graph.texts(neighbours) if text.strip()]

    def _summaries(self, openings: Mapping[int, list[Document]]) -> dict[int, str]:
        """Where one fails, the openings stand in for it."""
        nodes = [node for node, linked in openings.items() if linked]
        prompts = [
            self.templates.render(
                "enhance", about=self.settings.about, document=Document.excerpt(text, self.characters), linked=linked
            )
            for text, linked in zip(self.graph.texts(nodes), map(openings.get, nodes), strict=True)
        ]
        subjects = [self.graph.ids[node] for node in nodes]
        replies = self.model.write(prompts, Summary, subjects, max_tokens=_SUMMARY_CHARACTERS + 20)
        return {
            node: reply.topics
            for node, prompt, reply in zip(nodes, prompts, replies, strict=True)
            if reply is not None and self.model.passes(flaw_in(reply.topics, prompt.message))
        }
