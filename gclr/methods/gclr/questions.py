"""GCLR's three kinds of question about a node: concepts, in-context examples and triplets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gclr.codebook import Codebook
from gclr.evidence.beliefs import Beliefs
from gclr.io.graph import Graph, nearest_in_turn
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Document, Templates
from gclr.llm.reasoning import after_reasoning
from gclr.llm.requests import Choose
from gclr.methods.gclr.profiles import Profile
from gclr.methods.gclr.start import KEPT_CLUSTERS, sample_members
from gclr.settings import ClusterSettings

_SHORTLIST = {"concepts": KEPT_CLUSTERS, "incontext": 16}  # with more clusters, a node is offered only its nearest
_EXAMPLES_IN_CONTEXT = 24
_ABSTENTION = {"concepts": "something else", "incontext": "unclear", "triplet": "neither"}
_TRIPLET_OPTIONS = ("the first sample", "the second sample")


def calls_per_node(settings: ClusterSettings) -> int:
    return (2 if settings.prompt == "triplet" else 1) * (2 if settings.reason else 1)


def offer(
    settings: ClusterSettings, nodes: np.ndarray, beliefs: Beliefs, of_sample: Callable[[], Beliefs]
) -> np.ndarray:
    """What each node's question offers: its likeliest clusters or, in a triplet, a member of each of the first two."""
    if settings.prompt == "triplet":
        return sample_members(of_sample(), beliefs.classes[:, :2], np.random.default_rng([settings.seed, nodes[0]]))
    return np.sort(beliefs.classes[:, : _SHORTLIST[settings.prompt]], axis=1)


@dataclass(frozen=True)
class ClusterQuestioner:
    """Its scores are the probabilities of the options besides abstaining. `codebook` names the clusters."""

    templates: Templates
    settings: ClusterSettings
    document_characters: int
    link_weight: float
    codebook: Codebook
    profiles: Sequence[Profile]

    def __call__(
        self, model: LanguageModel, graph: Graph, nodes: np.ndarray, offered: np.ndarray
    ) -> list[dict[str, Any] | None]:
        questions = self.questions(graph, nodes, offered)
        each = len(questions) // len(nodes)
        ids = [node_id for node_id in graph.ids(nodes) for _ in range(each)]
        thoughts: list[str | None] = [None] * len(questions)
        if self.settings.reason:
            request = self.templates.render("reason", about=self.settings.about)
            questions, thoughts = after_reasoning(model, questions, request, ids)
        replies = model.choose(questions, ids)
        of_nodes = ([row for row in replies[at : at + each] if row is not None] for at in range(0, len(replies), each))
        return [
            {"scores": np.concatenate([row[: offered.shape[1]] for row in rows]), "reasoning": thought}
            if len(rows) == each
            else None
            for rows, thought in zip(of_nodes, thoughts[each - 1 :: each], strict=True)
        ]

    def questions(self, graph: Graph, nodes: np.ndarray, offered: np.ndarray) -> list[Choose]:
        """One for each node or, of triplets, one for each order of its samples."""
        kind, questions = self.settings.prompt, []
        # Links that are not trusted are not shown.
        links = nearest_in_turn(graph.adjacency(nodes), nodes, round(self.settings.linked_documents * self.link_weight))
        shown = offered.ravel().tolist() if kind == "triplet" else []
        shown += (
            [node for at in np.unique(offered) for node in self.profiles[at].examples] if kind == "incontext" else []
        )
        needed = np.unique([*nodes, *links.indices, *shown])
        texts = dict(zip(needed.tolist(), graph.shown(needed, self.document_characters), strict=True))
        # Inside a sentence, lower case is what a model expects; after examples, it copies theirs.
        names = [name.lower() if kind == "concepts" else name for name in self.codebook.names]
        for node, linked, own in zip(nodes, np.split(links.indices, links.indptr[1:-1]), offered.tolist(), strict=True):
            openings = [Document.excerpt(texts[at], self.document_characters // 4) for at in linked]
            question = partial(self._question, document=self._document(texts[node]), linked=openings)
            if kind == "triplet":
                pair = [self._document(texts[at]) for at in own]
                questions += [question(_TRIPLET_OPTIONS, first=one, second=other) for one, other in (pair, pair[::-1])]
            elif kind == "concepts":
                questions.append(
                    question([names[at] for at in own], concepts=[self.codebook.classes[at] for at in own])
                )
            else:
                questions.append(question([names[at] for at in own], examples=self._in_context(node, own, texts)))
        return questions

    def _in_context(self, node: int, clusters: list[int], texts: dict[int, str]) -> list[dict[str, Any]]:
        """Clusters take turns, so that none stands last with all its examples. A node is never its own example."""
        usable = {at: [example for example in self.profiles[at].examples if example != node] for at in clusters}
        return [
            {"name": self.codebook.names[cluster], "document": self._document(texts[examples[turn]])}
            for turn in range(min(3, _EXAMPLES_IN_CONTEXT // len(clusters)))
            for cluster, examples in usable.items()
            if turn < len(examples)
        ]

    def _document(self, text: str) -> Document:
        return Document.digest(text, self.document_characters)

    def _question(self, options: Sequence[str], **values: object) -> Choose:
        abstention = _ABSTENTION[self.settings.prompt] if self.settings.abstain else None
        prompt = self.templates.render(self.settings.prompt, about=self.settings.about, abstention=abstention, **values)
        return Choose(prompt, (*options, abstention) if abstention else tuple(options))
