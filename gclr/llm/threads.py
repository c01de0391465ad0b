"""A bounded number of blocking calls at once."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def as_they_finish(
    function: Callable[[Item], Result], items: Iterable[Item], at_once: int
) -> Iterator[tuple[Item, Result]]:
    """An item is taken only when a call is free for it.

    The threads are daemons: Python waits for an executor's before it exits, so a silent server would outlast Ctrl-C.
    """
    waiting, open_calls = iter(items), 0
    finished: queue.SimpleQueue[tuple[Item, Any, BaseException | None]] = queue.SimpleQueue()

    def call(item: Item) -> None:
        try:
            finished.put((item, function(item), None))
        except BaseException as error:
            finished.put((item, None, error))

    while True:
        for item in itertools.islice(waiting, at_once - open_calls):
            threading.Thread(target=call, args=(item,), daemon=True).start()
            open_calls += 1
        if not open_calls:
            return
        item, result, error = finished.get()
        open_calls -= 1
        if error is not None:
            raise error
        yield item, result
