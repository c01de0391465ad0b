"""Any OpenAI-compatible server as the engine. The key is read from the environment, and goes nowhere but there."""

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

import openai

from gclr.errors import GclrError
from gclr.llm.chat import chat_message, option_log_probabilities, reply_schema
from gclr.llm.requests import Choose, Reply, Request, RowError
from gclr.llm.spec import ModelSpec
from gclr.llm.threads import as_they_finish
from gclr.llm.token_cap import TokenCap

KEY_VARIABLE = "OPENAI_API_KEY"
_RETRIES = 6  # of 429, 5xx and lost connections; the client backs off, and heeds Retry-After
_TIMEOUT_SECONDS = 300
_ALTERNATIVES = 20
_CHOICE_TOKENS = 20  # beside the longest option
_OPTIONAL = {"logprobs": ("logprobs", "top_logprobs"), "temperature": ("temperature",), "seed": ("seed",)}


class EndpointEngine:
    """It stands where an engine pool would, and runs in the driver."""

    loads = 0

    def __init__(self, spec: ModelSpec, concurrency: int, cap: TokenCap) -> None:
        self._spec, self._at_once, self._cap = spec, concurrency, cap
        self.prompts_per_call = 8 * concurrency
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._client = openai.OpenAI(
            base_url=spec.revision, api_key=self._key or "none", max_retries=_RETRIES, timeout=_TIMEOUT_SECONDS
        )
        self._refused: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def release(self) -> None:
        """It holds no GPU."""

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        done = 0
        while done < len(requests):  # what open calls set aside comes back once they end, so there may be room again
            before = done
            for at, reply in as_they_finish(
                lambda at: self._answer(requests[at]), self._affordable(requests, done), self._at_once
            ):
                done += 1
                yield {at: reply}
            if done == before:
                raise GclrError(
                    f"The next call could pass the cap of {self._cap.most:,} tokens; {self._cap.spent:,} are spent. "
                    "The answers so far are kept: run again to spend as many more, or raise token_cap."
                )

    def _affordable(self, requests: Sequence[Request], first: int) -> Iterator[int]:
        return itertools.takewhile(
            lambda at: self._cap.set_aside(_most_tokens(requests[at])), range(first, len(requests))
        )

    def _answer(self, request: Request) -> Reply:
        message, read, written = chat_message(request), 0, 0
        try:
            response = self._send(request, message)
            usage = response.usage
            read, written = (
                (usage.prompt_tokens, usage.completion_tokens) if usage else (len(message) // 3, _reply_tokens(request))
            )
            cached = usage and usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
            return Reply(_value(request, message, response), None, read, written, cached or 0)
        except RowError as error:
            return Reply(None, self._without_key(str(error)), read, written)
        finally:
            self._cap.settle(_most_tokens(request), read + written)

    def _send(self, request: Request, message: str) -> Any:
        schema = {"name": "reply", "strict": True, "schema": reply_schema(request)}
        options: dict[str, Any] = (
            {"temperature": 0, "logprobs": True, "top_logprobs": _ALTERNATIVES}
            if isinstance(request, Choose)
            else {"temperature": request.temperature, "seed": request.seed}
        )
        sent = {name: value for name, value in options.items() if name not in self._refused}
        try:
            response = self._client.chat.completions.create(
                model=self._spec.name,
                messages=[{"role": "user", "content": message}],
                response_format={"type": "json_schema", "json_schema": schema},  # type: ignore[call-overload]
                max_completion_tokens=_reply_tokens(request),
                **sent,
            )
        except openai.APIConnectionError as error:
            raise GclrError(
                f"Cannot reach {self._spec.revision}: {self._without_key(str(error.__cause__ or error))}"
            ) from None
        except openai.APIStatusError as error:
            said = self._without_key(error.message)
            refused = {name for word, names in _OPTIONAL.items() if word in said.lower() for name in names} & set(sent)
            if refused and error.status_code < 429:
                self._refused |= refused
                return self._send(request, message)
            if error.status_code in (401, 403, 404):
                hint = "" if error.status_code == 404 else f" The key is read from {KEY_VARIABLE}."
                raise GclrError(f"{self._spec.revision} refused the model {self._spec.name}: {said}{hint}") from None
            raise RowError(said) from None
        if not getattr(response, "choices", None):
            raise RowError("the server's reply is no chat completion")
        return response

    def _without_key(self, text: str) -> str:
        """Some servers quote the key in their errors."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:300]


def _value(request: Request, message: str, response: Any) -> Any:
    choice = response.choices[0]
    # Some servers drop the start of a long prompt without a word. No tokenizer has far fewer tokens than words.
    is_short = response.usage and 0 < response.usage.prompt_tokens < 0.9 * len(message.split())
    if is_short or getattr(response, "truncated", False):
        raise RowError("the server cut the prompt short; give it a longer context")
    if choice.finish_reason != "stop" or not choice.message.content:
        raise RowError("the reply was cut off" if choice.finish_reason == "length" else "the model gave no answer")
    if not isinstance(request, Choose):
        return choice.message.content
    return option_log_probabilities(
        request.options, choice.message.content, choice.logprobs and choice.logprobs.content
    )


def _reply_tokens(request: Request) -> int:
    return (
        _CHOICE_TOKENS + max(len(each.encode()) for each in request.options)
        if isinstance(request, Choose)
        else request.max_tokens
    )


def _most_tokens(request: Request) -> int:
    """A token is at least a byte."""
    return len((chat_message(request) + json.dumps(reply_schema(request))).encode()) + _reply_tokens(request)
