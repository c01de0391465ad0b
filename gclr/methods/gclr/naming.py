"""Give each cluster a distinct name and a description: from the model where there is one, else from keywords."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gclr.codebook import Codebook, Concept
from gclr.io.graph import Graph
from gclr.llm.model import LanguageModel, Schema, decoded_as, one_sentence
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.methods.gclr.profiles import Profile
from gclr.settings import StrictModel
from gclr.views.keywords import stems

_LONG_NAME_WORDS = 4
_PREPOSITIONS = {"for", "in", "using", "via", "with"}
_UNBACKED_WORD = 0.4
_SPECIFIC = 0.6  # reached by a name that holds its cluster's first keyword, or two of the next
_NAME = r'^[^"\\\x00-\x40\[-`a-z{-~][^"\\\x00-\x1f]{1,70}$'  # a capital keeps small models from copying a keyword
_SENTENCE_CHARACTERS = 200


class Topic(StrictModel):
    topic: str = decoded_as(_NAME)


class Definition(StrictModel):
    definition: str = decoded_as(one_sentence(_SENTENCE_CHARACTERS))


class DefinedTopic(Definition, Topic):
    pass


@dataclass(frozen=True)
class Namer:
    graph: Graph
    model: LanguageModel
    templates: Templates
    about: str | None
    example_characters: int
    refine: bool
    language: str | None = None
    in_one_call: bool = False  # for batch files, where each further call would be a round trip

    def propose(self, profiles: Sequence[Profile], settled: dict[int, Concept]) -> dict[int, Concept]:
        """Concepts for the clusters that are not yet settled. One that the model fails on is left out."""
        wanted = [cluster for cluster, profile in enumerate(profiles) if cluster not in settled and profile.examples]
        definitions: Mapping[int, Definition]
        if self.in_one_call:
            definitions = both = self._write("name_and_describe", DefinedTopic, profiles, dict.fromkeys(wanted, ""))
            names = {cluster: name for cluster, reply in both.items() if (name := _tidy(reply.topic))}
        else:
            names = self._titles("name", profiles, dict.fromkeys(wanted, ""))
            if self.refine:
                names = self._renamed(names, profiles, settled)
                names |= self._titles("rename", profiles, {cluster: "" for cluster in wanted if cluster not in names})
            definitions = self._write("describe", Definition, profiles, names)
        return {
            at: Concept(name=name, description=_description(profiles[at], definitions.get(at)))
            for at, name in names.items()
        }

    def prompt(self, template: str, profile: Profile, name: str) -> Prompt:
        examples = [Document.digest(text, self.example_characters) for text in self.graph.texts(profile.examples[:4])]
        return self.templates.render(
            template, about=self.about, language=self.language, name=name, keywords=profile.keywords, examples=examples
        )

    def _renamed(
        self, proposed: dict[int, str], profiles: Sequence[Profile], settled: dict[int, Concept]
    ) -> dict[int, str]:
        """Ask again where a name is vague or overlaps another, and keep whichever name fits better."""
        names = {cluster: concept.name for cluster, concept in settled.items()} | proposed
        weak = {at: name for at, name in proposed.items() if name_fit(name, at, names, profiles) < _SPECIFIC}
        for cluster, other in self._titles("rename", profiles, weak).items():
            if name_fit(other, cluster, names, profiles) > name_fit(names[cluster], cluster, names, profiles):
                names[cluster] = other
        return {cluster: names[cluster] for cluster in proposed}

    def _titles(self, template: str, profiles: Sequence[Profile], names: dict[int, str]) -> dict[int, str]:
        titles = {at: _tidy(reply.topic) for at, reply in self._write(template, Topic, profiles, names).items()}
        # With several commas it is no name, but the keywords copied out.
        return {cluster: title for cluster, title in titles.items() if title and title.count(",") < 2}

    def _write(
        self, template: str, schema: type[Schema], profiles: Sequence[Profile], names: dict[int, str]
    ) -> dict[int, Schema]:
        """One call for each cluster in `names`, which holds its name so far."""
        prompts = [self.prompt(template, profiles[cluster], name) for cluster, name in names.items()]
        subjects = [f"cluster {cluster}" for cluster in names]
        replies = self.model.write(prompts, schema, subjects, max_tokens=_SENTENCE_CHARACTERS + 20)
        return {cluster: reply for cluster, reply in zip(names, replies, strict=True) if reply is not None}


def name_fit(name: str, cluster: int, names: dict[int, str], profiles: Sequence[Profile]) -> float:
    """How much better a name matches its own cluster's keywords than any other's; less if it strays or overlaps."""
    words = stems(name)
    matches = [
        sum(1 / rank for rank, keyword in enumerate(profile.keywords, 1) if stems(keyword) <= words)
        for profile in profiles
    ]
    own = matches.pop(cluster)
    overlaps = any(words <= stems(other) for at, other in names.items() if at != cluster)
    # Words that no keyword backs are often copied from one example, and make the name too narrow.
    unbacked = len(words - stems(" ".join(profiles[cluster].keywords)))
    return min(own, 1) - max(matches) - overlaps - _UNBACKED_WORD * max(0, unbacked - 1)


def complete_codebook(profiles: Sequence[Profile], concepts: dict[int, Concept]) -> Codebook:
    """Fill the gaps from keywords, and tell equal names apart."""
    classes: list[Concept] = []
    for cluster, profile in enumerate(profiles):
        concept = concepts.get(cluster)
        name = concept.name if concept else keyword_name(profile.keywords) or f"Cluster {cluster}"
        taken = {earlier.name.casefold() for earlier in classes}
        unsaid = [keyword for keyword in profile.keywords if not stems(keyword) <= stems(name)]
        numbers = range(2, len(profiles) + 2)
        variants = [name, *(f"{name} ({extra})" for extra in (*unsaid, *numbers))]
        classes.append(
            Concept(
                name=next(variant for variant in variants if variant.casefold() not in taken),
                description=concept.description if concept and concept.description else _description(profile),
            )
        )
    return Codebook(classes=tuple(classes))


def keyword_name(keywords: Sequence[str]) -> str:
    """The first three keywords that no other contains."""
    whole = [word for word in keywords[:5] if not any(stems(word) < stems(other) for other in keywords[:5])]
    name = ", ".join(whole[:3])
    return name[:1].upper() + name[1:]


def _tidy(name: str) -> str:
    """A long title loses its subtitle or trailing phrase: "Bayesian Models for Non-Linear Autoregressions"."""
    words = _before_repeating(name.split())
    if len(words) > _LONG_NAME_WORDS:
        breaks = (
            at for at in range(2, len(words)) if words[at].lower() in _PREPOSITIONS or words[at - 1].endswith(":")
        )
        words = words[: next(breaks, None)]
    return " ".join(words).strip(" .,:;-")


def _before_repeating(words: list[str]) -> list[str]:
    """Small models go round in circles: "Astronomy and Astronomy"."""
    for at, word in enumerate(words):
        if stems(word) and stems(word) <= stems(" ".join(words[:at])):
            return words[: max(before for before in range(at) if stems(words[before])) + 1]
    return words


def _description(profile: Profile, written: Definition | None = None) -> str:
    parts = []
    if written:
        # The schema stops a long sentence wherever it is, even inside a word.
        whole = textwrap.shorten(written.definition, _SENTENCE_CHARACTERS - 5, placeholder="…")
        parts.append(whole if whole.endswith((".", "…", "。")) else f"{whole}.")
    if profile.keywords:
        parts.append(f"Keywords: {', '.join(profile.keywords[:6])}.")
    return " ".join(parts)
