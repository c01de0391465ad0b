"""The model as the author of a codebook. No prompt outgrows its context, however many the classes are."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pydantic

from gclr.codebook import Codebook
from gclr.llm.model import LanguageModel, decoded_as, one_sentence
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.llm.sentences import whole_sentences
from gclr.methods.discovery.drafts import Draft, all_of, distinct, drafts_of, in_groups, likeness, resized
from gclr.methods.discovery.trial import Trial
from gclr.settings import StrictModel

SENTENCE_CHARACTERS = 240
TOKENS_PER_CLASS = 70  # at most, as the model writes one
_BYTES_PER_TOKEN = 3  # at least
_INSTRUCTION_TOKENS = 450
_MOST_DOCUMENTS, _MOST_CLASSES = 150, 200  # in one call: with more, models lose count
_EXAMPLES, _RIVALS = 3, 10
Item = TypeVar("Item")


class _Class(StrictModel):
    name: str = decoded_as(r'^[^"\\\x00-\x1f]{2,60}$')
    description: str = decoded_as(one_sentence(SENTENCE_CHARACTERS, inner_stops=True))
    members: list[int]


class Classes(StrictModel):
    classes: list[_Class]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _allow_any_text(cls, values: Any) -> Any:
        """A reply in words has no classes. That shows what the model can do, and asking again would not change it."""
        return {"classes": []} if isinstance(values, dict) and isinstance(values.get("classes"), str) else values


@dataclass(frozen=True)
class Author:
    model: LanguageModel
    templates: Templates
    context_tokens: int
    about: str | None
    language: str | None
    document_characters: int

    def draft(self, texts: Sequence[str], count: int | None, is_specific: bool) -> list[Draft]:
        """Their members are places among the texts, which are in random order."""
        batches = self.batches(texts)
        sources = [[frozenset([at]) for at in batch.tolist()] for batch in batches]
        most = max(len(batches[0]), (count or 0) * (len(batches) == 1))
        return distinct(itertools.chain(*self._write(self.draft_prompts(texts, count, is_specific), sources, most)))

    def draft_prompts(self, texts: Sequence[str], count: int | None, is_specific: bool) -> list[Prompt]:
        batches = [[self._document(texts[at]) for at in batch] for batch in self.batches(texts)]
        wishes = {"count": count, "is_specific": is_specific, "is_all": len(batches) == 1}
        return self._prompts("draft", [{"documents": each} | wishes for each in batches])

    def batches(self, texts: Sequence[str]) -> list[np.ndarray]:
        sizes = [_tokens(self._document(text).text) + TOKENS_PER_CLASS for text in texts]
        count = max(math.ceil(sum(sizes) / self._room), math.ceil(len(texts) / _MOST_DOCUMENTS))
        return np.array_split(np.arange(len(texts)), min(count, len(texts)))

    def merge(self, drafts: list[Draft], count: int | None) -> list[Draft]:
        """Where the drafts do not fit in one call, alike ones are merged first."""
        while (groups := self._groups(drafts, count)) > 1 and (count is None or 2 * count <= len(drafts) / groups):
            parts = in_groups(drafts, groups)
            merged = self._merge(parts, [count] * groups)
            if len(merged) > 0.8 * len(drafts):
                if count is None:
                    return merged
                break
            drafts = merged
        if count is None:
            return self._merge([drafts], [None])
        parts = in_groups(drafts, min(self._groups(drafts, count), count))
        return self._merge(parts, [len(each) for each in np.array_split(np.arange(count), len(parts))])

    def revise(self, codebook: Codebook, trial: Trial, texts: Sequence[str], count: int | None) -> list[Draft]:
        """The whole codebook afterwards. A class's members are the numbers of those that it takes the place of."""
        old, sizes, rivals = drafts_of(codebook), trial.sizes, trial.rivals()[:_RIVALS]
        room = self._room // 4  # for each of: the names, the details, the misfits, the reply
        neediest = list(
            dict.fromkeys([*itertools.chain(*rivals), *np.argsort(-abs(np.log((sizes + 0.5) / sizes.mean())))])
        )
        listed = _as_many_as_fit(neediest, (_tokens(old[at].name) + 6 for at in neediest), room)
        examples = {at: [self._document(texts[row], 2) for row in trial.members(at)[:_EXAMPLES]] for at in listed}
        details = (_tokens(" ".join([old[at].description, *(each.text for each in examples[at])])) for at in listed)
        misfits = [self._document(texts[row]) for row in trial.misfits]
        misfits = _as_many_as_fit(misfits, (_tokens(each.text) for each in misfits), room)
        used = sum(_tokens(each.text) for each in misfits) + sum(_tokens(old[at].name) + 6 for at in listed)
        detailed = _as_many_as_fit(listed, details, 3 * room - used)
        classes: list[dict[str, Any]] = [
            _shown(old[at])
            | {"number": at + 1, "size": sizes[at], "examples": examples[at]}
            | ({} if at in detailed else {"description": None, "examples": []})
            for at in sorted(listed)
        ]
        pairs = [(one + 1, other + 1) for one, other in rivals if one in listed and other in listed]
        values = {"classes": classes, "rivals": pairs, "misfits": misfits, "count": count}
        most = min(room // TOKENS_PER_CLASS, len(old) + len(misfits))
        (changed,) = self._write(self._prompts("revise", [values]), [[each.members for each in old]], most)
        replaced = all_of(each.members for each in changed)
        revised = distinct([*changed, *(each for each in old if not each.members & replaced)])
        return sorted(revised, key=lambda each: min(each.members, default=len(old)))

    def broaden(self, codebook: Codebook) -> list[str] | None:
        """A parent for each class, or None if the model failed."""
        classes, count = (
            drafts_of(codebook),
            max(2, min(round(1.5 * len(codebook.classes) ** 0.5), len(codebook.classes) // 2)),
        )
        broad = classes
        while (groups := self._groups(broad, count)) and len(broad) > count:
            parts = in_groups(broad, groups)
            values = [{"classes": list(map(_shown, each)), "count": min(count, len(each) // 2 or 1)} for each in parts]
            written = self._write(
                self._prompts("broaden", values), [[each.members for each in part] for part in parts], count
            )
            before, broad = broad, [each for each in distinct(itertools.chain(*written)) if each.members]
            if groups == 1 or len(broad) >= len(before):
                break
        if not 2 <= len(broad) < len(classes):
            return None
        merit = likeness(classes, broad) + [[at in each.members for each in broad] for at in range(len(classes))]
        return [broad[at].name for at in merit.argmax(1)]

    def _merge(self, parts: Sequence[Sequence[Draft]], counts: Sequence[int | None]) -> list[Draft]:
        """A part on which the model fails stays as it is."""
        values = [{"classes": list(map(_shown, part)), "count": n} for part, n in zip(parts, counts, strict=True)]
        most = max(n or len(part) for part, n in zip(parts, counts, strict=True))
        written = self._write(
            self._prompts("merge", values), [[each.members for each in part] for part in parts], most + 2
        )
        merged = (own or list(part) for own, part in zip(written, parts, strict=True))
        return distinct(each for own, n in zip(merged, counts, strict=True) for each in resized(own, n or len(own), []))

    def _groups(self, drafts: Sequence[Draft], count: int | None) -> int:
        """The calls that it takes to turn these into that many."""
        written = count or len(drafts)
        tokens = sum(_tokens(f"{each.name} {each.description}") + 12 for each in drafts) + TOKENS_PER_CLASS * written
        return min(max(math.ceil(1.1 * tokens / self._room), math.ceil(written / _MOST_CLASSES)), len(drafts))

    def _prompts(self, template: str, values: list[dict[str, Any]]) -> list[Prompt]:
        return [self.templates.render(template, about=self.about, language=self.language, **each) for each in values]

    def _write(
        self, prompts: list[Prompt], sources: Sequence[Sequence[frozenset[int]]], most: int
    ) -> list[list[Draft]]:
        """At `most` that many classes for each prompt. `sources` are the members of what it numbers."""
        room = self.context_tokens - max(_tokens(each.message) for each in prompts) - 50
        max_tokens = max(min(TOKENS_PER_CLASS * (most + 1) + 3 * max(map(len, sources)), room), self._room // 5)
        replies = self.model.write(prompts, Classes, ["codebook"] * len(prompts), max_tokens=max_tokens)
        return [
            distinct(_draft(each, own) for each in (reply.classes if reply else ()) if any(map(str.isalnum, each.name)))
            for reply, own in zip(replies, sources, strict=True)
        ]

    def _document(self, text: str, shortening: int = 1) -> Document:
        return Document.digest(text, self.document_characters // shortening)

    @property
    def _room(self) -> int:
        """In tokens, for what a prompt lists and for the reply."""
        return max(self.context_tokens - _INSTRUCTION_TOKENS - _tokens(self.about or ""), 4 * TOKENS_PER_CLASS)


def _draft(written: _Class, sources: Sequence[frozenset[int]]) -> Draft:
    members = all_of(sources[number - 1] for number in written.members if 0 < number <= len(sources))
    name = " ".join(written.name.split()).strip(" .")
    return Draft(name, whole_sentences(written.description, SENTENCE_CHARACTERS), members)


def _shown(draft: Draft) -> dict[str, Any]:
    description = Document.excerpt(draft.description, SENTENCE_CHARACTERS + 1)
    return {"name": draft.name, "description": description, "size": len(draft.members)}


def _tokens(text: str) -> int:
    return len(text.encode()) // _BYTES_PER_TOKEN + 3


def _as_many_as_fit(items: Sequence[Item], tokens: Iterable[int], room: int) -> list[Item]:
    return [item for item, total in zip(items, itertools.accumulate(tokens), strict=True) if total <= room]
