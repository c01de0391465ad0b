"""A bounded number of blocking calls at once."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")


def as_they_finish(
    function: Callable[[int], Result], items: Iterable[int], at_once: int
) -> Iterator[tuple[int, Result]]:
    """An item is taken only when a call is free for it."""
    waiting, threads = iter(items), ThreadPoolExecutor(at_once)
    calls: dict[Future[Result], int] = {}
    try:
        while True:
            calls |= {threads.submit(function, item): item for item in itertools.islice(waiting, at_once - len(calls))}
            if not calls:
                return
            for call in wait(calls, return_when=FIRST_COMPLETED).done:
                yield calls.pop(call), call.result()
    finally:
        threads.shutdown(wait=False)  # after an error, the calls end when their engine is closed
