"""The model interface, `choose` and `write`, in front of the answer cache and an engine."""

import json
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, TypeVar

import numpy as np
import pydantic

from gclr.errors import GclrError
from gclr.llm.prompt import Prompt
from gclr.llm.requests import Choose, Reply, Request, Write
from gclr.progress import Progress
from gclr.store import Cache, content_key

# Takes requests; yields batches of replies as they finish, each keyed by its request's position.
Engine = Callable[[Sequence[Request]], Iterable[dict[int, Reply]]]
Schema = TypeVar("Schema", bound=pydantic.BaseModel)


def one_sentence(max_characters: int, min_characters: int = 10, inner_stops: bool = False) -> str:
    """A schema's pattern for text on one line. It ends at its first full stop, unless it may have to say "cs.AI"."""
    return rf'^[^"\\\x00-\x1f{"" if inner_stops else "."}]{{{min_characters},{max_characters}}}\.?$'


def check_failures(failed: int, asked: int, last_error: str | None) -> None:
    if 2 * failed > asked:
        raise GclrError(f"The model failed on {failed:,} of {asked:,} questions: {last_error}")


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


def note_failures(usage: Usage, last_error: str | None, progress: Progress) -> None:
    if usage.failed:
        progress.note(f"Model calls that failed: {usage.failed:,}. The last: {last_error}")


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
        self, engine: Engine, identity: dict[str, Any], cache: Cache, progress: Progress | None = None
    ) -> None:
        self._engine, self._identity, self._cache = engine, identity, cache
        self._progress = progress or Progress()
        self.usage = Usage()
        self.history: list[Exchange] = []
        self.last_error: str | None = None
        self.unusable = 0  # replies that came to nothing, whether asked for now or remembered
        self.journal: Cache | None = None  # with failures too, so that a resumed run goes the same way
        self._unjournalled: dict[str, Any] = {}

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

    def commit(self) -> None:
        """Add the replies so far to the journal."""
        if self.journal is not None:
            self.journal.put({key: json.dumps(value).encode() for key, value in self._unjournalled.items()})
        self._unjournalled.clear()

    def _answer(self, requests: Sequence[Request], subjects: Sequence[str], parse: Callable[[Any], Any]) -> list[Any]:
        keys = [content_key(self._identity, request) for request in requests]
        stored = self.journal.get(keys) if self.journal else {}
        stored |= self._cache.get(key for key in keys if key not in stored)
        answers = {key: json.loads(value) for key, value in stored.items()}
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in answers}
        self.usage.cached += len(keys) - len(missing)
        missing_keys, done = list(missing), 0
        for replies in self._engine(list(missing.values())) if missing else ():
            good = {missing_keys[at]: reply.value for at, reply in replies.items() if self._accept(reply, parse)}
            self._cache.put({key: json.dumps(value).encode() for key, value in good.items()})
            answers |= good
            done += len(replies)
            self._progress.update(done, len(missing), "calls")
        values = [answers.get(key) for key in keys]
        self.history += map(
            Exchange, [self._identity["name"]] * len(keys), subjects or [""] * len(keys), requests, values
        )
        self.unusable += values.count(None)
        self._unjournalled.update(zip(keys, values, strict=True) if self.journal else ())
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
            self.last_error = f"the reply does not fit its schema: {error.errors()[0]['msg']}"
        self.usage.failed += 1
        return False
