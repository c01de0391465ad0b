"""Any OpenAI-compatible server as the engine. The key is read from the environment, and goes nowhere but there."""

import itertools
import json
import os
import random
import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import openai

from gclr.errors import GclrError
from gclr.llm.chat import Body, Dialect, chat_message, written_at_most
from gclr.llm.completion import CallFailed, Completion
from gclr.llm.prompt import Prompt
from gclr.llm.requests import Choose, Reply, Request, RowError
from gclr.llm.spec import ModelSpec
from gclr.llm.threads import as_they_finish
from gclr.llm.token_cap import TokenCap
from gclr.settings import ModelSettings

KEY_VARIABLE = "OPENAI_API_KEY"
_PAUSES_SECONDS = (0.5, 1, 2, 4, 8, 16)  # before each further attempt, unless the server names a time
_LONGEST_PAUSE_SECONDS = 60
_FAILURES_IN_A_ROW = 8
_HARMLESS = Choose(Prompt(("Document: Rain is expected tomorrow.",), "Topic:"), ("weather", "cooking"))
_QUOTED_CHARACTERS = 400


class EndpointEngine:
    """It stands where an engine pool would, and runs in the driver.

    A 403, a 500 or a time-out may be due to one text, or to an outage. A harmless question tells which.
    """

    loads = 0

    def __init__(self, spec: ModelSpec, settings: ModelSettings, cap: TokenCap) -> None:
        self._spec, self._at_once, self._cap, self._dialect = spec, settings.concurrency, cap, Dialect(spec)
        self.prompts_per_call = 8 * settings.concurrency
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._client = openai.OpenAI(
            base_url=spec.revision, api_key=self._key or "none", max_retries=0, timeout=settings.timeout_seconds
        )
        self._knows_dialect = False  # until then calls go singly, so that a wrong guess is paid for once
        self._outage: CallFailed | None = None
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._client.close()

    def release(self) -> None:
        """It holds no GPU."""

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        """At an outage, the calls that are open still end first: they are paid for."""
        waiting = deque(range(len(requests)))
        failures: list[CallFailed] = []  # since the last reply
        costs: dict[int, Reply] = defaultdict(Reply)
        while waiting and not self._outage:
            calls = itertools.islice(self._affordable(requests, waiting), None if self._knows_dialect else 1)
            has_room = False  # what open calls set aside comes back once they end, so there may be room again
            for (at, body), outcome in as_they_finish(lambda call: self._call(call[1]), calls, self._at_once):
                has_room, request, message = True, requests[at], chat_message(requests[at])
                cost = outcome.cost(message) if isinstance(outcome, Completion) else Reply()
                self._cap.settle(_most_tokens(body), cost.prompt_tokens + cost.output_tokens)
                reply = costs[at] = costs[at].with_cost_of(cost)
                try:
                    if isinstance(outcome, CallFailed):
                        raise outcome
                    reply = replace(reply, value=outcome.value(request, message))
                except RowError as failure:
                    self._dialect.learn(body, failure)
                    if self._dialect.body(request) != body:
                        waiting.append(at)
                        continue
                    reply = replace(reply, error=self._without_key(str(failure)))
                self._knows_dialect = True
                failures = [*failures, outcome] if isinstance(outcome, CallFailed) else []
                if failures and (failures[-1].spares_no_request or len(failures) % _FAILURES_IN_A_ROW == 0):
                    self._check_for_an_outage(failures[-1])
                yield {at: reply}
            if not has_room:
                raise GclrError(
                    f"The next call could pass the cap of {self._cap.most:,} tokens; {self._cap.spent:,} are spent. "
                    "The answers so far are kept: run again to spend as many more, or raise token_cap."
                )
        if len(failures) % _FAILURES_IN_A_ROW:
            self._check_for_an_outage(failures[-1])
        if self._outage:
            raise self._stop_for(self._outage)

    def _affordable(self, requests: Sequence[Request], waiting: deque[int]) -> Iterator[tuple[int, Body]]:
        while waiting and not self._outage:
            if not self._cap.set_aside(_most_tokens(body := self._dialect.body(requests[waiting[0]]))):
                return
            yield waiting.popleft(), body

    def _check_for_an_outage(self, failure: CallFailed) -> None:
        if self._outage:
            return
        if not failure.spares_no_request and isinstance(probe := self._call(self._dialect.body(_HARMLESS)), Completion):
            cost = probe.cost(chat_message(_HARMLESS))
            self._cap.settle(0, cost.prompt_tokens + cost.output_tokens)
        else:
            self._outage = failure
            self._stopped.set()

    def _call(self, body: Body) -> Completion | CallFailed:
        for pause in (*_PAUSES_SECONDS, None):
            try:
                return Completion.of(self._client.post("/chat/completions", body=body, cast_to=bytes))
            except openai.APITimeoutError:  # not tried again: the server may still be at work on it, and charge
                return CallFailed(None, f"no reply within {self._client.timeout} seconds (timeout_seconds)")
            except openai.APIConnectionError as error:
                failure, asked_for = CallFailed(None, error.__cause__ or error), None
            except openai.APIStatusError as error:
                failure = CallFailed(error.status_code, error.body or error.message)
                asked_for = _retry_after(error.response.headers)
            except CallFailed as error:
                failure, asked_for = error, None
            may_pass = failure.status in (None, 408, 409, 429) or (failure.status or 0) >= 500
            if pause is None or not may_pass or failure.is_out_of_credit:
                break
            if self._stopped.wait(asked_for or pause * random.uniform(0.5, 1)):
                break
        return failure

    def _stop_for(self, failure: CallFailed) -> GclrError:
        state = "has no credit left" if failure.is_out_of_credit else f"does not answer for {self._spec.name}"
        hint = f" The key is read from {KEY_VARIABLE}." if failure.status in (401, 403) else ""
        return GclrError(
            f"{self._spec.revision} {state}: {self._without_key(str(failure)).rstrip('.')}.{hint} "
            "The answers so far are kept, and the same command goes on from there."
        )

    def _without_key(self, text: str) -> str:
        """Some servers quote the key in their errors."""
        return (text.replace(self._key, "[key]") if self._key else text)[:_QUOTED_CHARACTERS]


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return min(max(float(headers[name]) * seconds, 0.001), _LONGEST_PAUSE_SECONDS)
    return None


def _most_tokens(body: Body) -> int:
    """A token is at least a byte."""
    read = json.dumps([body["messages"], body.get("response_format")], ensure_ascii=False)
    return len(read.encode()) + written_at_most(body)
