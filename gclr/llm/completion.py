"""Read a chat completion, from an endpoint or a batch's results, as the answer to a request."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pydantic

from gclr.codebook import spoken
from gclr.llm.patterns import held_to, longest_match
from gclr.llm.requests import Choose, Reply, Request, RowError

_UNSEEN = 1e-6  # for an option that was not among the tokens that the server listed
_RULED_OUT = -1e4  # a probability of exactly 0, which marks an answer that came without probabilities
_QUOTED_CHARACTERS = 200
_CHARACTERS_PER_TOKEN = 4
# Ollama cuts a long prompt to its context, or to half of it and a few tokens, and reports that count.
_CUT_SIZES = {2**power + offset for power in range(10, 18) for offset in range(-1, 4)}


class CallFailed(RowError):
    """No completion came back. `status` is None if no response did."""

    def __init__(self, status: int | None, said: Any) -> None:
        self.status, self.is_out_of_credit = status, status == 402 or "insufficient_quota" in str(said)
        self.has_expired = "batch_expired" in str(said) or "batch_cancelled" in str(said)
        while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
            said = inner
        super().__init__(" ".join(f"{f'status {status}, ' if status else ''}{said}".split()))

    @property
    def spares_no_request(self) -> bool:
        """Other failures may be due to the request's own text."""
        return self.is_out_of_credit or self.status in (401, 404, 429, 503)


class CutOff(RowError):
    def __init__(self, was_thinking: bool, reply: str = "") -> None:
        super().__init__("the reply was cut off" + (" while the model thought" if was_thinking else f": {reply}"))
        self.was_thinking = was_thinking


class Token(pydantic.BaseModel):
    token: str = ""
    logprob: float = _RULED_OUT
    bytes: list[int] | None = None
    top_logprobs: list["Token"] | None = None


class _Logprobs(pydantic.BaseModel):
    content: list[Token] | None = None


class _Message(pydantic.BaseModel):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(pydantic.BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(pydantic.BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: dict[str, Any] | None = None


class Completion(pydantic.BaseModel):
    choices: list[_Choice] = pydantic.Field(min_length=1)
    usage: _Usage | None = None
    truncated: bool | None = None

    @classmethod
    def of(cls, body: Any) -> "Completion":
        try:
            return cls.model_validate_json(body) if isinstance(body, bytes) else cls.model_validate(body)
        except pydantic.ValidationError:
            shown = body.decode(errors="replace") if isinstance(body, bytes) else json.dumps(body)
            raise CallFailed(None, f"the server's reply is no chat completion: {_quoted(shown)}") from None

    @property
    def text(self) -> str:
        content = (self.choices[0].message or _Message()).content or ""
        return content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)

    def cost(self, message: str) -> Reply:
        """A guess, where the server does not count."""
        usage = self.usage or _Usage()
        return Reply(
            prompt_tokens=usage.prompt_tokens or len(message) // 3,
            output_tokens=usage.completion_tokens or len(self.text) // 3,
            prefix_cached_tokens=int((usage.prompt_tokens_details or {}).get("cached_tokens") or 0),
        )

    def value(self, request: Request, message: str) -> Any:
        """As `Reply.value` holds it."""
        if self.truncated or _was_cut(message, (self.usage or _Usage()).prompt_tokens):
            raise RowError("the server cut the prompt short; give it a longer context (Ollama: OLLAMA_CONTEXT_LENGTH)")
        choice, said = self.choices[0], self.text.rpartition("</think>")[2].partition("<think>")[0].strip()
        if not isinstance(request, Choose):
            if fields := _last_object(said, request.schema["properties"]) or _run_on(said, request.schema):
                return held_to(request.schema, fields)
        elif (chosen := _chosen(request.options, said, is_whole=choice.finish_reason != "length")) is not None:
            return option_log_probabilities(request.options, chosen, (choice.logprobs or _Logprobs()).content or [])
        if choice.finish_reason == "length":
            raise CutOff(was_thinking=not said, reply=_quoted(said))
        if not said:
            raise RowError(
                f"the model gave no answer ({(choice.message or _Message()).refusal or choice.finish_reason})"
            )
        flaw = "names none of the options" if isinstance(request, Choose) else "is not the JSON that was asked for"
        raise RowError(f"the reply {flaw}: {_quoted(said)}")


def option_log_probabilities(options: Sequence[str], chosen: int, tokens: Sequence[Token]) -> list[float]:
    """Follow the reply token by token. Where another token would have led to other options, they share its chance."""
    whole = b"".join(map(_bytes, tokens))
    endings = [json.dumps(option, ensure_ascii=False).encode()[1:] for option in options]
    if (start := whole.rfind(b'"' + endings[chosen]) + 1) == 0:
        return [0.0 if at == chosen else _RULED_OUT for at in range(len(options))]
    forms, shares, left, written = [whole[:start] + ending for ending in endings], np.zeros(len(options)), 1.0, b""

    def reached(text: bytes) -> list[int]:
        return [at for at, form in enumerate(forms) if form.startswith(text) or text.startswith(form)]

    for token in tokens:
        if len(written + _bytes(token)) > start and len(reached(written)) > 1:
            others = {_bytes(each): math.exp(each.logprob) for each in token.top_logprobs or ()}
            others.pop(_bytes(token), None)
            ways = [(reached(written + text), chance) for text, chance in others.items() if len(written + text) > start]
            own = max(math.exp(token.logprob), 1e-30)
            total = own + sum(chance for places, chance in ways if places)
            for places, chance in ways:
                shares[places] += left * chance / total / max(len(places), 1)
            left *= own / total
        written += _bytes(token)
    shares[chosen] += left
    return np.log((shares + _UNSEEN) / (shares + _UNSEEN).sum()).tolist()


def stated_confidence(confidence: np.ndarray, is_hosted: bool) -> np.ndarray:
    """NaN where a hosted model gave an answer without probabilities."""
    return np.where((confidence >= 1) & is_hosted, np.nan, confidence)


def _was_cut(message: str, counted: int | None) -> bool:
    """No tokenizer has far fewer tokens than words."""
    if not counted:
        return False
    is_at_a_limit = counted in _CUT_SIZES and len(message.encode()) > 1.2 * _CHARACTERS_PER_TOKEN * counted
    return is_at_a_limit or counted < 0.9 * len(message.split())


def _chosen(options: Sequence[str], said: str, is_whole: bool) -> int | None:
    """A reply that is nothing but an option counts too, unless it may be the beginning of a longer one."""
    fields = _last_object(said, ["answer"])
    answer = str(fields["answer"]) if fields else said if is_whole else ""
    if answer in options:
        return options.index(answer)
    matching = [at for at, option in enumerate(options) if answer and _plain(option) == _plain(answer)]
    return matching[0] if len(matching) == 1 else None


def _plain(option: str) -> str:
    return spoken(option).casefold().strip("\"'`*. ")


def _last_object(text: str, keys: Any) -> dict[str, Any] | None:
    """In a code fence, or among prose."""
    return next((each for each in _objects(text) if all(each.get(key) not in (None, "") for key in keys)), None)


def _run_on(said: str, schema: dict[str, Any]) -> dict[str, Any] | None:
    """A small model may never close its JSON. If its last text is too long already, the rest would be cut anyway."""
    *_, (name, field) = (keys := schema["properties"]).items()
    if fields := _last_object(said + "}", keys):
        return fields
    fields = _last_object(said + '"}', keys)
    return fields if fields and len(str(fields[name])) > (longest_match(field) or math.inf) else None


def _objects(text: str) -> Iterator[dict[str, Any]]:
    for opening in reversed(list(re.finditer(r'\{\s*"', text))):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder(strict=False).raw_decode(text, opening.start())[0]


def _quoted(text: str) -> str:
    return repr(" ".join(text.split())[:_QUOTED_CHARACTERS])


def _bytes(token: Token) -> bytes:
    return bytes(token.bytes) if token.bytes else token.token.encode()
