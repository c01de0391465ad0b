"""The model's names and descriptions of clusters. One that is not worth reading is left out."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gclr.codebook import Concept
from gclr.io.graph import Graph
from gclr.llm.model import LanguageModel, Schema, decoded_as, one_sentence
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.llm.sentences import whole_sentences
from gclr.methods.gclr.names import clashes, is_generic, keyword_line
from gclr.methods.gclr.profiles import Profile
from gclr.settings import StrictModel
from gclr.views.keywords import keyword_source, stems

_LONG_NAME_WORDS, _MOST_NAME_WORDS = 4, 6
_PREPOSITIONS = {"for", "in", "using", "via", "with"}
_UNBACKED_WORD = 0.4
_LEADING = 3  # keywords, of which a small model's name must take up one
_SPECIFIC = 0.6  # reached by a name that holds its cluster's first keyword, or two of the next
_NAME = r'^[^"\\\x00-\x40\[-`a-z{-~][^"\\\x00-\x1f]{1,70}$'  # a capital keeps small models from copying a keyword
_SENTENCE_CHARACTERS = 200
_OF_HEADINGS = stems("process management issues services techniques methods systems handling development policy topics")
_cached_stems = functools.lru_cache(maxsize=2**14)(stems)  # every name meets every keyword


class Topic(StrictModel):
    topic: str = decoded_as(_NAME)


class Definition(StrictModel):
    definition: str = decoded_as(one_sentence(_SENTENCE_CHARACTERS, inner_stops=True))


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
    is_small: bool = False  # its names must be borne out by the keywords, and its sentences would often be false
    kind: str = "cluster"  # or `parent`, as the record of prompts calls it

    def propose(
        self, profiles: Sequence[Profile], settled: dict[int, Concept], taken: Sequence[str] = ()
    ) -> dict[int, Concept]:
        """Concepts for the clusters that are not yet settled. One that the model fails on is left out."""
        wanted = [cluster for cluster, profile in enumerate(profiles) if cluster not in settled and profile.examples]
        taken = [*taken, *(each.name for each in settled.values())]
        definitions: Mapping[int, Definition]
        if self.in_one_call:
            definitions = both = self._write("name_and_describe", DefinedTopic, profiles, dict.fromkeys(wanted, ""))
            names = self._worth_reading(self._specific(both, profiles), profiles, taken)
        else:
            names = self._titles("name", profiles, dict.fromkeys(wanted, ""))
            if self.refine:
                names = self._renamed(names, profiles, settled)
                names |= self._titles("rename", profiles, {cluster: "" for cluster in wanted if cluster not in names})
            names = self._worth_reading(names, profiles, taken)
            definitions = self._write("describe", Definition, profiles, {} if self.is_small else names)
        return {
            at: Concept(name=name, description=_description(profiles[at], definitions.get(at)))
            for at, name in names.items()
        }

    def prompt(self, template: str, profile: Profile, name: str) -> Prompt:
        examples = [Document.digest(text, self.example_characters) for text in self.graph.texts(profile.examples[:4])]
        about = None if self.is_small else self.about  # which it would copy
        return self.templates.render(
            template, about=about, language=self.language, name=name, keywords=profile.keywords, examples=examples
        )

    def _worth_reading(
        self, names: dict[int, str], profiles: Sequence[Profile], taken: Sequence[str]
    ) -> dict[int, str]:
        """Of two that are alike, the one that fits its keywords better stays."""
        fits, kept = {at: name_fit(name, at, {}, profiles) for at, name in names.items()}, dict[int, str]()
        for at in sorted(names, key=lambda at: -fits[at]):
            is_checked = self.is_small and self.language is None
            is_backed = not is_checked or (fits[at] > 0 and self._is_borne_out(names[at], profiles[at]))
            if is_backed and not clashes(names[at], [*taken, *kept.values()]):
                kept[at] = names[at]
        return dict(sorted(kept.items()))

    def _is_borne_out(self, name: str, profile: Profile) -> bool:
        """It takes up a leading keyword, says nothing twice, and has no word that the cluster's texts hardly use."""
        if sum(len(stems(word)) for word in name.split()) > len(stems(name)):
            return False
        used = Counter(stem for text in self.graph.texts(profile.members) for stem in stems(keyword_source(text)))
        fewest = min(2 + len(profile.members) // 100, len(profile.members))
        is_on_topic = any(_share_in(keyword, stems(name)) for keyword in profile.keywords[:_LEADING])
        return is_on_topic and all(used[stem] >= fewest for stem in stems(name) - _OF_HEADINGS)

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
        return self._specific(self._write(template, Topic, profiles, names), profiles)

    def _specific(self, replies: Mapping[int, Topic], profiles: Sequence[Profile]) -> dict[int, str]:
        """With several commas it is no name, but the keywords copied out."""
        titles = {at: _tidy(reply.topic) for at, reply in replies.items()}
        return {
            at: title
            for at, title in titles.items()
            if title.count(",") < 2
            and len(title.split()) <= _MOST_NAME_WORDS
            and title.count("(") == title.count(")")
            and not is_generic(title, profiles[at].keywords, self.about)
        }

    def _write(
        self, template: str, schema: type[Schema], profiles: Sequence[Profile], names: dict[int, str]
    ) -> dict[int, Schema]:
        """One call for each cluster in `names`, which holds its name so far."""
        prompts = [self.prompt(template, profiles[cluster], name) for cluster, name in names.items()]
        subjects = [f"{self.kind} {cluster}" for cluster in names]
        replies = self.model.write(prompts, schema, subjects, max_tokens=_SENTENCE_CHARACTERS + 20)
        return {cluster: reply for cluster, reply in zip(names, replies, strict=True) if reply is not None}


def name_fit(name: str, cluster: int, names: dict[int, str], profiles: Sequence[Profile]) -> float:
    """How much better a name matches its own cluster's keywords than any other's; less if it strays or overlaps."""
    words = stems(name)
    matches = [
        sum(_share_in(keyword, words) / rank for rank, keyword in enumerate(profile.keywords, 1))
        for profile in profiles
    ]
    own = matches.pop(cluster)
    overlaps = any(words <= _cached_stems(other) for at, other in names.items() if at != cluster)
    # Words that no keyword backs are often copied from one example, and make the name too narrow.
    backing = tuple(stems(" ".join(profiles[cluster].keywords)))
    unbacked = sum(not word.startswith(backing) for word in words)
    return min(own - max(matches, default=0), 1) - overlaps - _UNBACKED_WORD * max(0, unbacked - 1)


def _share_in(keyword: str, words: set[str]) -> float:
    """Of its stems. "Tax" is in "Taxation"."""
    own = _cached_stems(keyword)
    return sum(any(word.startswith(stem) for word in words) for stem in own) / max(len(own), 1)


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
    for at in range(1, len(words)):
        is_break = stems(words[at]) <= stems(words[at - 1])  # a small word, or the last one again
        if is_break and (rest := stems(" ".join(words[at:]))) and rest <= stems(" ".join(words[:at])):
            return words[:at]
    return words


def _description(profile: Profile, written: Definition | None) -> str:
    sentence = whole_sentences(written.definition, _SENTENCE_CHARACTERS) if written else ""
    return f"{sentence} {keyword_line(profile.keywords)}".strip()
