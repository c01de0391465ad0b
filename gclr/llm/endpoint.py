"""Any OpenAI-compatible server as the engine. The key is read from the environment, and goes nowhere but there."""

import itertools
import json
import os
import random
import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
_NODES_PER_OPEN_CALL = 25  # so that calls about several documents fill the concurrency too
_HARMLESS = Choose(Prompt(("Document: Rain is expected tomorrow.",), "Topic:"), ("weather", "cooking"))
_QUOTED_CHARACTERS = 400


@dataclass(frozen=True)
class _Call:
    place: int  # of its request
    body: Body
    failures_before: int


class EndpointEngine:
    """It stands where an engine pool would, and runs in the driver.

    A 403, a 500 or a time-out may be due to one text, or to an outage. A harmless question tells which.
    """

    loads = 0

    def __init__(self, spec: ModelSpec, settings: ModelSettings, cap: TokenCap) -> None:
        self._spec, self._at_once, self._cap, self._dialect = spec, settings.concurrency, cap, Dialect(spec)
        self.prompts_per_call = _NODES_PER_OPEN_CALL * settings.concurrency
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._client = openai.OpenAI(
            base_url=spec.revision, api_key=self._key or "none", max_retries=0, timeout=settings.timeout_seconds
        )
        self._knows_dialect = False  # until then calls go singly, so that a wrong guess is paid for once
        self._failures: list[CallFailed] = []
        self._outlived = 0  # that many of them were no outage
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
        costs: dict[int, Reply] = defaultdict(Reply)
        while waiting and not self._outage:
            calls = itertools.islice(self._affordable(requests, waiting), None if self._knows_dialect else 1)
            has_room = False  # what open calls set aside comes back once they end, so there may be room again
            for call, outcome in as_they_finish(lambda call: self._send(call.body), calls, self._at_once):
                has_room = True
                if (reply := self._reply(call, requests[call.place], outcome, costs)) is None:
                    waiting.append(call.place)
                    continue
                self._knows_dialect = True
                self._watch(call, outcome)
                yield {call.place: reply}
            if not has_room:
                raise GclrError(
                    f"The next call could pass the cap of {self._cap.most:,} tokens; {self._cap.spent:,} are spent. "
                    "The answers so far are kept: run again to spend as many more, or raise token_cap."
                )
        self._check_for_an_outage()
        if self._outage:
            raise self._stop_for(self._outage)

    def _affordable(self, requests: Sequence[Request], waiting: deque[int]) -> Iterator[_Call]:
        while waiting and not self._outage:
            if not self._cap.set_aside(_most_tokens(body := self._dialect.body(requests[waiting[0]]))):
                return
            yield _Call(waiting.popleft(), body, len(self._failures))

    def _reply(
        self, call: _Call, request: Request, outcome: Completion | CallFailed, costs: dict[int, Reply]
    ) -> Reply | None:
        """None if the failure has shown how to ask better."""
        message = chat_message(request)
        cost = outcome.cost(message) if isinstance(outcome, Completion) else Reply()
        self._cap.settle(_most_tokens(call.body), cost.prompt_tokens + cost.output_tokens)
        reply = costs[call.place] = costs[call.place].with_cost_of(cost)
        try:
            if isinstance(outcome, CallFailed):
                raise outcome
            return replace(reply, value=outcome.value(request, message))
        except RowError as failure:
            self._dialect.learn(call.body, failure)
            is_final = self._dialect.body(request) == call.body
            return replace(reply, error=self._without_key(str(failure))) if is_final else None

    def _watch(self, call: _Call, outcome: Completion | CallFailed) -> None:
        """A reply shows that the server outlived the failures before its call began."""
        if isinstance(outcome, Completion):
            self._outlived = max(self._outlived, call.failures_before)
            return
        self._failures.append(outcome)
        if outcome.spares_no_request or len(self._failures) - self._outlived >= _FAILURES_IN_A_ROW:
            self._check_for_an_outage()

    def _check_for_an_outage(self) -> None:
        if self._outage or self._outlived == len(self._failures):
            return
        last = self._failures[-1]
        if not last.spares_no_request and isinstance(probe := self._send(self._dialect.body(_HARMLESS)), Completion):
            cost = probe.cost(chat_message(_HARMLESS))
            self._cap.settle(0, cost.prompt_tokens + cost.output_tokens)
            self._outlived = len(self._failures)
        else:
            self._outage = last
            self._stopped.set()

    def _send(self, body: Body) -> Completion | CallFailed:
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
