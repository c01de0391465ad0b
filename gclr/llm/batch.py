"""Batch files as the engine: it answers from the results that have come back, and gathers the other requests."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from gclr.errors import AnswersNeeded
from gclr.io.caches import content_key
from gclr.llm.batch_files import BatchFiles
from gclr.llm.chat import Body, Dialect, chat_message
from gclr.llm.completion import CallFailed, Completion
from gclr.llm.requests import Reply, Request, RowError, Unanswered
from gclr.llm.spec import ModelSpec
from gclr.settings.locations import Location

_TRIES = 2  # of a request whose failure may be due to its own text


class BatchEngine:
    loads = 0
    prompts_per_call = 4096

    def __init__(self, spec: ModelSpec, folder: Location) -> None:
        self._spec, self._files, self._dialect = spec, BatchFiles(folder), Dialect.for_batches(spec)
        self._wanted: dict[str, Request] = {}
        self._last_failure: RowError | None = None

    def release(self) -> None:
        """It holds no GPU."""

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        ids = [content_key(self._spec.identity, request)[:32] for request in requests]
        found = {at: self._reply(custom_id, requests[at]) for at, custom_id in enumerate(ids)}
        yield {at: reply for at, reply in found.items() if reply is not None}
        if wanted := {ids[at]: requests[at] for at, reply in found.items() if reply is None}:
            self._wanted |= wanted
            raise Unanswered

    def hand_over(self) -> tuple[list[Location], str]:
        """Write the requests that no file awaiting its results holds yet. Returns all such files, and any setback."""
        files, new, back = [], dict(self._wanted), self._files.numbers("results", "errors")
        again: set[str] = set()
        for number in self._files.numbers("requests"):
            held = [custom_id for custom_id, _ in self._files.requests(number) if custom_id in self._wanted]
            if number in back:
                again.update(held)
            elif held:
                files.append(self._files.file("requests", number))
                for custom_id in held:
                    new.pop(custom_id, None)
        files += self._files.write({custom_id: self._dialect.body(request) for custom_id, request in new.items()})
        cause = f" The last failure: {str(self._last_failure)[:400]}." if self._last_failure else ""
        setback = f"{len(again):,} requests came back without an answer, and are made again.{cause} "
        return files, setback if again else ""

    @cached_property
    def _outcomes(self) -> dict[str, list[tuple[Body, Completion | CallFailed]]]:
        """Of each request that has come back, with the fields that it was sent with."""
        outcomes = defaultdict(list)
        for number in self._files.numbers("results", "errors"):
            sent = {custom_id: _fields(body) for custom_id, body in self._files.requests(number)}
            for custom_id, outcome in dict(self._files.results(number)).items():
                body = sent.get(custom_id, {})
                outcomes[custom_id].append((body, outcome))
                if isinstance(outcome, CallFailed) and body.get("model") == self._spec.name:
                    self._dialect.learn(body, outcome)
        return outcomes

    def _reply(self, custom_id: str, request: Request) -> Reply | None:
        """None if it is to be requested, perhaps again."""
        message, reply, failures = chat_message(request), Reply(), []
        for body, outcome in self._outcomes.get(custom_id, ()):
            try:
                if isinstance(outcome, CallFailed):
                    raise outcome
                reply = reply.with_cost_of(outcome.cost(message))
                return replace(reply, value=outcome.value(request, message))
            except RowError as failure:
                self._dialect.learn(body, failure)
                self._last_failure = failure
                if not (isinstance(failure, CallFailed) and (failure.spares_no_request or failure.has_expired)):
                    failures.append((body, failure))
        if len(failures) >= _TRIES and failures[-1][0] in ({}, _fields(self._dialect.body(request))):
            return replace(reply, error=str(failures[-1][1]))
        return None


def answers_needed(engines: Sequence[BatchEngine]) -> AnswersNeeded:
    """Each model gets files of its own."""
    handed = [engine.hand_over() for engine in engines]
    files = [file for own, _ in handed for file in own]
    results = " and ".join(str(file.parent / file.name.replace("requests", "results")) for file in files)
    return AnswersNeeded(
        f"{''.join(setback for _, setback in handed)}Have {' and '.join(map(str, files))} answered, "
        f"save the results as {results}, and run the same command again.",
        files,
    )


def _fields(body: Body) -> Body:
    return {name: bool(value) if name in ("messages", "response_format") else value for name, value in body.items()}
