"""GCLR's three kinds of question about a node: concepts, in-context examples and triplets."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gclr.codebook import Codebook
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER, Evidence
from gclr.io.graph import Graph
from gclr.llm.calibration import calibrate, fit_prior
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.llm.reasoning import after_reasoning
from gclr.llm.requests import Choose
from gclr.methods.gclr.finetune import KEPT_CLUSTERS, sample_members
from gclr.methods.gclr.profiles import Profile
from gclr.settings import ClusterSettings

_SHORTLIST = {"concepts": KEPT_CLUSTERS, "incontext": 16}  # with more clusters, a node is offered only its nearest
_EXAMPLES_IN_CONTEXT = 24
_ABSTENTION = {"concepts": "something else", "incontext": "unclear", "triplet": "neither"}
_TRIPLET_OPTIONS = ("the first sample", "the second sample")


def calls_per_node(settings: ClusterSettings) -> int:
    return (2 if settings.prompt == "triplet" else 1) * (2 if settings.reason else 1)


@dataclass
class Questioner:
    """Puts questions to the model. `codebook` names the clusters; triplets need none."""

    graph: Graph
    link_weight: float
    model: LanguageModel
    templates: Templates
    settings: ClusterSettings
    document_characters: int
    codebook: Codebook
    profiles: Sequence[Profile]
    prior: np.ndarray | None = None  # fitted on the first round and then kept, so no answer depends on its batch
    reasoning: dict[int, str | None] = field(default_factory=dict)  # by node

    def questions(self, nodes: np.ndarray, beliefs: Beliefs) -> tuple[list[Choose], np.ndarray]:
        """The questions, and what they offer about each node: clusters or, in a triplet's two orders, samples."""
        if self.settings.prompt == "triplet":
            samples = sample_members(
                beliefs, beliefs.classes[nodes, :2], np.random.default_rng([self.settings.seed, nodes[0]])
            )
            return [
                self._question(self._render(node, first=first, second=second), _TRIPLET_OPTIONS)
                for node, pair in zip(nodes, map(self._documents, samples), strict=True)
                for first, second in (pair, pair[::-1])
            ], samples
        offered = np.sort(beliefs.classes[nodes, : _SHORTLIST[self.settings.prompt]], axis=1)
        build = self._concepts if self.settings.prompt == "concepts" else self._in_context
        # Inside a sentence, lower case is what a model expects; after examples, it copies theirs.
        names = [name.lower() if self.settings.prompt == "concepts" else name for name in self.codebook.names]
        return [
            self._question(build(node, clusters), [names[cluster] for cluster in clusters])
            for node, clusters in zip(nodes, offered, strict=True)
        ], offered

    def ask(self, nodes: np.ndarray, beliefs: Beliefs, round_number: int) -> Evidence:
        if self.settings.prompt == "triplet":
            return self._ask_triplets(nodes, beliefs, round_number)
        questions, offered = self.questions(nodes, beliefs)
        shares, answered = self._choose(nodes, questions, offered.shape[1])
        raw = np.full((len(nodes), beliefs.class_count), np.nan)
        np.put_along_axis(raw, offered, shares, axis=1)
        if self.settings.calibrate and self.prior is None and answered.any():
            self.prior = fit_prior(raw[answered], beliefs.best[nodes[answered]])
        said = np.zeros_like(raw)
        said[answered] = calibrate(raw[answered], np.zeros(1) if self.prior is None else self.prior)
        return Evidence.of(nodes, np.where(answered, said.argmax(1), NO_ANSWER), round_number, said.max(1))

    def _ask_triplets(self, nodes: np.ndarray, beliefs: Beliefs, round_number: int) -> Evidence:
        """Both orders are scored and averaged, which cancels the model's liking for one position."""
        rivals = beliefs.classes[nodes, :2].astype(int)
        questions, samples = self.questions(nodes, beliefs)
        shares, answered = self._choose(np.repeat(nodes, 2), questions, 2)
        answered = answered[::2] & answered[1::2]
        said = np.where(answered[:, None], (shares[::2] + shares[1::2, ::-1]) / 2, 0)
        order = np.argsort(-said, axis=1, kind="stable")
        labels = np.where(answered, np.take_along_axis(rivals, order, axis=1)[:, 0], NO_ANSWER)
        return Evidence.of(nodes, labels, round_number, said.max(1), np.take_along_axis(samples, order, axis=1))

    def _concepts(self, node: int, clusters: np.ndarray) -> Prompt:
        return self._render(node, concepts=[self.codebook.classes[cluster] for cluster in clusters])

    def _in_context(self, node: int, clusters: np.ndarray) -> Prompt:
        """Clusters take turns, so that none stands last with all its examples. A node is never its own example."""
        usable = {at: [example for example in self.profiles[at].examples if example != node] for at in clusters}
        examples = [
            {"name": self.codebook.names[cluster], "document": self._documents([examples[turn]])[0]}
            for turn in range(min(3, _EXAMPLES_IN_CONTEXT // len(clusters)))
            for cluster, examples in usable.items()
            if turn < len(examples)
        ]
        return self._render(node, examples=examples)

    def _render(self, node: int, **values: object) -> Prompt:
        return self.templates.render(
            self.settings.prompt,
            about=self.settings.about,
            abstention=self._abstention,
            document=self._documents([node])[0],
            linked=self._documents(self._linked(node), self.document_characters // 4),
            **values,
        )

    def _linked(self, node: int) -> np.ndarray:
        """Links that are not trusted are not shown."""
        count = round(self.settings.linked_documents * self.link_weight)
        return np.random.default_rng(node).permutation(self.graph.neighbours(node))[:count]

    def _documents(self, nodes: Sequence[int] | np.ndarray, characters: int | None = None) -> list[Document]:
        return [Document.excerpt(text, characters or self.document_characters) for text in self.graph.texts(nodes)]

    @property
    def _abstention(self) -> str | None:
        return _ABSTENTION[self.settings.prompt] if self.settings.abstain else None

    def _question(self, prompt: Prompt, options: Sequence[str]) -> Choose:
        return Choose(prompt, (*options, self._abstention) if self._abstention else tuple(options))

    def _choose(self, nodes: np.ndarray, questions: list[Choose], option_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities of the options besides abstaining, and which rows neither failed nor abstained."""
        ids = [self.graph.ids[node] for node in nodes]
        if self.settings.reason:
            request = self.templates.render("reason", about=self.settings.about)
            questions, thoughts = after_reasoning(self.model, questions, request, ids)
            self.reasoning.update(zip(nodes.tolist(), thoughts, strict=True))
        replies = self.model.choose(questions, ids)
        shares = np.array([np.zeros(option_count) if reply is None else reply[:option_count] for reply in replies])
        committed = shares.sum(1, keepdims=True)
        return shares / committed.clip(1e-30), committed[:, 0] > 0.5
