"""Several documents in one call, behind one codebook (batch prompting; Cheng, Kasai and Yu, 2023).

A bundle's answers are taken only from a model that has answered a trial as it does about single documents, and only if
nothing suggests that one of its texts has steered the others. Any other document is asked about alone.
"""

import functools
import json
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic
from scipy.stats import hypergeom

from gclr.codebook import Codebook, spoken
from gclr.evidence.table import NO_ANSWER
from gclr.io.caches import content_key
from gclr.llm.model import LanguageModel
from gclr.llm.prompt import Document, Prompt, Templates
from gclr.llm.requests import Choose, Unanswered
from gclr.methods.vgrl.enhancer import Reading
from gclr.methods.vgrl.predictor import Options
from gclr.settings import StrictModel
from gclr.settings.method import METHOD

MOST_CLASSES = 200  # all are listed in every call
_CONTROLS = 2  # of different classes, so that no answer for all documents fits both
_MOST_CHARACTERS = 12_000
_TOKENS_AROUND_A_NAME = 16

Rows = list[int]
Classes = dict[int, int]  # by row
AskAlone = Callable[[Rows], list[int]]  # their classes


@dataclass(frozen=True)
class Bundle:
    prompt: Prompt
    rows: dict[int, int]  # by their numbers in the prompt
    controls: dict[int, int]  # the class of each made-up document, likewise

    def classes(self, reply: Any) -> Classes:
        """None at all if a control was missed."""
        said = reply.places if reply else {}
        if any(said.get(number) != place for number, place in self.controls.items()):
            return {}
        return {row: said[number] for number, row in self.rows.items() if number in said}


@dataclass(frozen=True)
class Bundler:
    templates: Templates
    about: str | None
    codebook: Codebook
    most: int  # documents in a call

    def __call__(
        self, model: LanguageModel, readings: Sequence[Reading], questions: Sequence[Choose], ask_alone: AskAlone
    ) -> Classes:
        """The classes of the rows that a bundle has answered. `questions` are those about each row alone."""
        lines, heading = list(map(line_of, readings)), content_key(self._prompt([]), self.most)
        keys, is_answered = [content_key(heading, line) for line in lines], model.has_answered(questions)
        notes = model.recall([heading, plan := content_key(keys), *keys])
        if notes.get(heading) is False:
            return {}
        rows = [row for row, done in enumerate(is_answered) if not done]
        # A repeat keeps the first plan, whose calls are paid for or on their way in a batch file.
        groups = notes[plan] if plan in notes else self.groups(lines, [row for row in rows if keys[row] not in notes])
        model.usage.cached += sum(keys[row] in notes for row in rows) * (plan not in notes)
        if groups and (heading in notes or sum(map(len, groups)) > METHOD.bundle_trial):
            model.remember({plan: groups})
            bundles, ask = [self.bundle(lines, own) for own in groups], functools.partial(self._ask, model, readings)
            said = [] if heading in notes else _trial(bundles, ask, ask_alone)
            model.remember({heading: said is not None})
            if said is None:
                return {}
            said += ask(bundles[len(said) :])
            found = {keys[row]: place for own in _unless_lopsided(said) for row, place in own.items()}
            notes = found | notes
            kept = [own for own, classes in zip(groups, said, strict=True) if classes]
            model.remember({key: notes[key] for key in found} | {plan: kept})
        return {row: notes[keys[row]] for row in rows if keys[row] in notes}

    def groups(self, lines: Sequence[str], rows: Rows) -> list[Rows]:
        """A call is filled until the codebook is a small part of it. Where that takes few documents, they go alone."""
        room = min(METHOD.bundle_length * len(self._prompt([]).message), _MOST_CHARACTERS)
        rows = [row for row in rows if METHOD.fewest_in_a_bundle * len(lines[row]) <= room]
        count = max(-(-len(rows) // self.most), -(-sum(len(lines[row]) for row in rows) // room))
        return [each.tolist() for each in np.array_split(rows, count)] if len(rows) > 1 else []

    def bundle(self, lines: Sequence[str], rows: Rows) -> Bundle:
        random, names = np.random.default_rng(int(content_key([lines[row] for row in rows]), 16)), self.codebook.names
        places = random.choice(len(names), _CONTROLS, replace=False).tolist()
        numbers = (1 + random.permutation(len(rows) + _CONTROLS)).tolist()
        controls = dict(zip(numbers, places, strict=False))
        members = dict(zip(sorted(numbers[_CONTROLS:]), rows, strict=True))
        texts = {number: _quoted(f"A typical document of the topic {names[at]}") for number, at in controls.items()}
        texts |= {number: lines[row] for number, row in members.items()}
        return Bundle(self._prompt([texts[number] for number in sorted(texts)]), members, controls)

    def _prompt(self, lines: Sequence[str]) -> Prompt:
        shown = {"classes": Options.of(self.codebook, False).listed, "documents": list(map(Document, lines))}
        return self.templates.render("predict_several", about=self.about, **shown)

    def _ask(self, model: LanguageModel, readings: Sequence[Reading], bundles: Sequence[Bundle]) -> list[Classes]:
        names, own = tuple(self.codebook.names), model.optional()
        tokens = (self.most + _CONTROLS) * (max(len(each.encode()) for each in names) // 2 + _TOKENS_AROUND_A_NAME)
        replies = own.write([bundle.prompt for bundle in bundles], _reply_schema(names), max_tokens=tokens)
        model.take_over(own, [[readings[row].node_id for row in bundle.rows.values()] for bundle in bundles])
        return [bundle.classes(reply) for bundle, reply in zip(bundles, replies, strict=True)]


def _trial(
    bundles: list[Bundle], ask: Callable[[list[Bundle]], list[Classes]], ask_alone: AskAlone
) -> list[Classes] | None:
    """The first bundles' answers; None if they differ too often from those about the same documents alone."""
    rows = [row for bundle in bundles for row in bundle.rows.values()][: METHOD.bundle_trial]
    try:
        alone = ask_alone(rows)
    except Unanswered:  # all go in the same batch file, since a round trip costs more than they do
        with suppress(Unanswered):
            ask(bundles)
        raise
    said = ask([bundle for bundle in bundles if set(bundle.rows.values()) & set(rows)])
    bundled = ChainMap(*said)
    differs = [bundled.get(row) != place for row, place in zip(rows, alone, strict=True) if place != NO_ANSWER]
    return said if sum(differs) < METHOD.bundle_slips * len(differs) else None


def _unless_lopsided(said: list[Classes]) -> Iterator[Classes]:
    """Bundles are random samples of the same documents, so none should have far more of a class than the others."""
    everywhere = Counter(place for own in said for place in own.values())
    for own in filter(None, said):
        places, counts = np.unique(list(own.values()), return_counts=True)
        chances = hypergeom.sf(counts - 1, everywhere.total(), [everywhere[each] for each in places], len(own))
        if chances.min() * len(everywhere) * len(said) > METHOD.bundle_by_chance:
            yield own


@functools.lru_cache(maxsize=8)
def _reply_schema(names: tuple[str, ...]) -> Any:
    places = {spoken(name): place for place, name in enumerate(names)}

    class Answer(StrictModel):
        number: int
        topic: str = pydantic.Field(json_schema_extra={"enum": list(names)})

    class Answers(StrictModel):
        answers: list[Answer]

        @property
        def places(self) -> dict[int, int]:
            """By number. One that is answered twice counts as not answered."""
            counts = Counter(each.number for each in self.answers)
            named = (each for each in self.answers if counts[each.number] == 1 and spoken(each.topic) in places)
            return {each.number: places[spoken(each.topic)] for each in named}

    return Answers


def line_of(reading: Reading) -> str:
    """Quoted, so that no text can pass for another document's."""
    linked = f" Linked to: {_quoted(reading.linked.text)}" if reading.linked else ""
    known = f" Known topics of linked documents: {'; '.join(reading.linked_classes)}" * bool(reading.linked_classes)
    return _quoted(reading.document.text) + linked + known


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
