"""The model interface, `choose` and `write`, in front of the answer cache and an engine."""

import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pydantic

from gclr.io.caches import Cache, content_key
from gclr.io.progress import Progress
from gclr.llm.prompt import Prompt
from gclr.llm.requests import Choose, Reply, Request, Write
from gclr.llm.tally import TRIAL_CALLS, Tally

# Takes requests; yields batches of replies as they finish, each keyed by its request's position.
Engine = Callable[[Sequence[Request]], Iterable[dict[int, Reply]]]
Schema = TypeVar("Schema", bound=pydantic.BaseModel)


def decoded_as(pattern: str) -> Any:
    """A field whose pattern guides decoding, but judges no reply: a hosted model's may be good without fitting."""
    return pydantic.Field(json_schema_extra={"pattern": pattern})


def one_sentence(max_characters: int, min_characters: int = 10, inner_stops: bool = False) -> str:
    """A schema's pattern for text on one line. It ends at its first full stop, unless it may have to say "cs.AI"."""
    return rf'^[^"\\\x00-\x1f{"" if inner_stops else "."}]{{{min_characters},{max_characters}}}\.?$'


@dataclass
class Usage:
    calls: int = 0
    cached: int = 0
    failed: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    prefix_cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))


@dataclass(frozen=True)
class Exchange:
    """One request, what it was about (a node's id, a cluster), and the model's raw answer; None if it failed."""

    model: str
    subject: str
    request: Request
    answer: Any


class LanguageModel:
    """`identity` is whatever, besides the request, can change an answer, with the model's `name`.

    The engine is called only on a cache miss.
    """

    def __init__(
        self,
        engine: Engine,
        identity: dict[str, Any],
        cache: Cache,
        progress: Progress | None = None,
        tally: Tally | None = None,
    ) -> None:
        self._engine, self._identity, self._cache = engine, identity, cache
        self._progress, self._tally = progress or Progress(), tally or Tally()
        self.usage = Usage()
        self.history: list[Exchange] = []
        self.last_error: str | None = None
        self.unusable = 0  # replies that came to nothing, whether asked for now or remembered

    @property
    def skipped(self) -> list[str]:
        """The subjects of the requests that got no answer, which a repeat of the run would make again."""
        failed = (each.subject for each in self.history if each.answer is None and not self._tally.is_optional)
        return list(dict.fromkeys(failed))

    def optional(self) -> "LanguageModel":
        """The same model, for calls that a run can do without. It counts its own usage."""
        return LanguageModel(self._engine, self._identity, self._cache, self._progress, Tally(is_optional=True))

    def take_over(self, optional: "LanguageModel", subjects: Sequence[Sequence[str]]) -> None:
        """Its usage, and each of its exchanges under each of the subjects that it was about."""
        self.usage += optional.usage
        for exchange, own in zip(optional.history, subjects, strict=True):
            self.history += [replace(exchange, subject=subject) for subject in own if exchange.answer is not None]

    def has_answered(self, requests: Sequence[Request]) -> list[bool]:
        found = self._cache.get(keys := [content_key(self._identity, request) for request in requests])
        return [key in found for key in keys]

    def remember(self, notes: Mapping[str, Any]) -> None:
        """Keep what was learned of this model beside its answers, as JSON."""
        self._cache.put({content_key(self._identity, name): json.dumps(each).encode() for name, each in notes.items()})

    def recall(self, names: Iterable[str]) -> dict[str, Any]:
        by_key = {content_key(self._identity, name): name for name in names}
        return {by_key[key]: json.loads(value) for key, value in self._cache.get(by_key).items()}

    def choose(self, questions: Sequence[Choose], subjects: Sequence[str] = ()) -> list[np.ndarray | None]:
        """The probability of each option, from the model's own scores for their names; None where that failed."""
        return self._answer(questions, subjects, np.exp)

    def write(
        self,
        prompts: Sequence[Prompt],
        schema: type[Schema],
        subjects: Sequence[str] = (),
        *,
        max_tokens: int,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[Schema | None]:
        """One object a prompt, decoded under the schema; None where that failed."""
        json_schema = schema.model_json_schema()
        requests = [Write(prompt, json_schema, max_tokens, temperature, seed) for prompt in prompts]
        return self._answer(requests, subjects, schema.model_validate_json)

    def passes(self, flaw: str | None) -> bool:
        """Count a reply that fits its schema as failed all the same, if the caller found a flaw in it."""
        if flaw is not None:
            self.usage.failed += 1
            self.unusable += 1
            self.last_error = flaw
        return flaw is None

    def _answer(self, requests: Sequence[Request], subjects: Sequence[str], parse: Callable[[Any], Any]) -> list[Any]:
        if not requests:
            return []
        keys, kind = [content_key(self._identity, request) for request in requests], type(requests[0])
        answers = {key: json.loads(value) for key, value in self._cache.get(keys).items()}
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in answers}
        self.usage.cached += len(keys) - len(missing)
        self._tally.answered[kind] += len(answers)
        trial = list(missing)[:: math.ceil(len(keys) / TRIAL_CALLS)] if self._tally.needs_a_trial(kind) else []
        done = 0
        for asked in filter(None, (trial, [key for key in missing if key not in trial])):
            for replies in self._engine([missing[key] for key in asked]):
                good = {asked[at]: reply.value for at, reply in replies.items() if self._accept(reply, parse)}
                self._cache.put({key: json.dumps(value).encode() for key, value in good.items()})
                answers |= good
                self._tally.answered[kind] += len(good)
                self._tally.lost[kind] += len(replies) - len(good)
                done += len(replies)
                self._progress.update(done, len(missing), "calls")
            self._tally.check(kind, self.last_error)
        values = [answers.get(key) for key in keys]
        self.history += map(
            Exchange, [self._identity["name"]] * len(keys), subjects or [""] * len(keys), requests, values
        )
        self.unusable += values.count(None)
        return [None if value is None else parse(value) for value in values]

    def _accept(self, reply: Reply, parse: Callable[[Any], Any]) -> bool:
        self.usage.calls += 1
        self.usage.prompt_tokens += reply.prompt_tokens
        self.usage.output_tokens += reply.output_tokens
        self.usage.prefix_cached_tokens += reply.prefix_cached_tokens
        try:
            if reply.error is None:
                parse(reply.value)
                return True
            self.last_error = reply.error
        except pydantic.ValidationError as error:
            self.last_error = f"the reply does not fit its schema ({error.errors()[0]['msg']}): {reply.value[:200]}"
        self.usage.failed += 1
        return False
