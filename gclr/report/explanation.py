"""Why one node got its label, as fields and in plain words."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gclr.run.summary import Summary

_DECIDERS = {
    "given": "its given label",
    "person": "a person",
    "llm": "the LLM",
    "answers": "the table of answers",
    "graph": "the graph model",
}
_HEADING_WIDTH = 13
_COUNTED_LABELS = 6


@dataclass(frozen=True)
class Neighbour:
    node_id: str
    label: str
    source: str
    text: str


@dataclass(frozen=True)
class Explanation:
    node_id: str
    text: str  # its opening
    label: str | None  # None if it was too doubtful for the run's `min_confidence`
    confidence: float
    source: str
    candidates: dict[str, float]  # the likeliest classes by the model that decided, or that would have
    description: str
    words_in_text: list[str]  # of the description
    neighbour_labels: dict[str, int]
    neighbours: list[Neighbour]  # a few, those with a label of their own first
    llm_label: str | None
    reasoning: str | None  # written before the LLM answered
    account: list[str]  # how the decision came about
    novelty: float | None = None
    labels: list[str] | None = None  # all of them, if there may be several
    afterthought: str | None = None  # written on request, after the decision

    def __str__(self) -> str:
        return self.laid_out(100)

    def laid_out(self, width: int) -> str:
        return "\n".join(
            textwrap.fill(
                " ".join(paragraph.split()),
                max(width, 40),
                initial_indent=("" if at else heading).ljust(_HEADING_WIDTH),
                subsequent_indent=" " * _HEADING_WIDTH,
            )
            for heading, paragraphs in self._sections()
            for at, paragraph in enumerate(paragraphs)
        )

    def _sections(self) -> Iterator[tuple[str, list[str]]]:
        yield "Node", [f"{self.node_id}: {_opening(self.text, 300)}"]
        label = (
            ", ".join(self.labels or [])
            or self.label
            or f"None; too doubtful. The best guess is {next(iter(self.candidates))}"
        )
        yield "Label", [label if self.source in ("given", "person") else f"{label} ({self.confidence:.0%})"]
        yield "Decided by", [f"{_DECIDERS[self.source].capitalize().replace('llm', 'LLM')}.", *self.account]
        others = [
            f"{name} ({share:.0%})"
            for name, share in self.candidates.items()
            if name not in (self.label, *(self.labels or ()))
        ]
        others = others if self.label else others[1:]
        yield "Runners-up", [", ".join(others[:3])]
        if (self.novelty or 0) >= 0.5:
            yield "Novelty", [f"{self.novelty:.0%}: the text is unlike the run's others."]
        found = [f"In the text's opening: {', '.join(self.words_in_text)}."] * bool(self.words_in_text)
        yield "Description", [self.description or "(none)", *found]
        yield "Neighbours", self._about_neighbours()
        if self.reasoning:
            yield "Reasoning", [self.reasoning, "(The LLM wrote this before it answered.)"]
        if self.afterthought:
            yield "Reasoning", [self.afterthought, "(Written after the decision, and played no part in it.)"]

    def _about_neighbours(self) -> list[str]:
        if not self.neighbours:
            return ["None."]
        counts = [f"{count:,} {name}" for name, count in self.neighbour_labels.items()]
        more = ", and others" if len(counts) > _COUNTED_LABELS else ""
        return [
            f"{sum(self.neighbour_labels.values()):,} linked: {', '.join(counts[:_COUNTED_LABELS])}{more}.",
            *(f"- {n.node_id} [{n.label}; {n.source}] {_opening(n.text, 45)}" for n in self.neighbours),
        ]


def account(summary: Summary, node: Mapping[str, Any]) -> list[str]:
    """`node` is its rows of assignments.parquet and trace.parquet together."""
    names = [summary.names[place] for place in summary.places_by_number]
    if node.get("update"):
        return [f"It came with update {node['update']}.", *_of_label(summary, node, names)]
    return list({"cluster": _of_cluster, "learn": _of_learn, "label": _of_label}[summary.command](summary, node, names))


def _of_cluster(summary: Summary, node: Mapping[str, Any], names: list[str]) -> Iterator[str]:
    moved = "; feedback moved it" if node["candidates"][0] != node["start_cluster"] else ""
    yield f"The start put it in {names[node['start_cluster']]} ({node['start_confidence']:.0%}){moved}."
    yield from _of_answer(summary, node, asked=node["asked_in_round"] is not None)
    if summary.graph.edges["kept"] and summary.links.weight == 0:
        yield summary.links.verdict


def _of_label(summary: Summary, node: Mapping[str, Any], names: list[str]) -> Iterator[str]:
    if node["source"] == "given":
        yield "The graph model learned from it."
        return
    yield f"Before any answer, the graph model said {names[node['start_class']]} ({node['start_confidence']:.0%})."
    yield from _of_answer(summary, node, node["asked"])


def _of_answer(summary: Summary, node: Mapping[str, Any], asked: bool) -> Iterator[str]:
    who = "table" if (summary.last_settings if node.get("update") else summary.settings)["answers"] else "LLM"
    if not asked:
        yield f"The {who} was not asked about it."
    elif node["llm_label"] is None:
        yield f"The {who} was asked, but abstained or failed."
    else:
        yield f"The {who} said {node['llm_label']}{_sureness(node)}. {summary.trust.verdict}"


def _of_learn(summary: Summary, node: Mapping[str, Any], names: list[str]) -> Iterator[str]:
    if node["split"] in ("fit", "validation"):
        yield f"It was a {node['split']} node, which the models learned from."
        return
    if node["split"] == "test":
        yield f"It was held out of learning, with the label {node['given_label']}."
    yield f"The graph model said {names[node['graph_class']]} ({node['graph_confidence']:.0%})."
    if node["llm_label"] is None:
        yield "The LLM was not asked about it." if node["answer_confidence"] is None else "The LLM failed on it."
        return
    words = f", above all for the words {', '.join(node['matched_words'])}" if node["matched_words"] else ""
    yield f"The LLM said {node['llm_label']}{_sureness(node)}{words}."
    if node["context"]:
        yield f"Of the neighbours it read: {node['context']}"
    accuracy = (summary.metrics or {}).get("validation", {})
    if accuracy.get("llm") is not None:
        yield f"On validation nodes the LLM was {accuracy['llm']:.0%} right, the graph model {accuracy['graph']:.0%}."


def _sureness(node: Mapping[str, Any]) -> str:
    return "" if node["answer_confidence"] is None else f" ({node['answer_confidence']:.0%})"


def _opening(text: str, characters: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= characters else f"{text[:characters].rstrip()}…"
