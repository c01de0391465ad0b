"""Who runs a stage's tasks: a loop in this process or, from `gclr.runtime`, Ray Data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from gclr.settings.locations import Location

LARGE_NODES = 250_000  # from about here on, a machine's cores make up for the start of Ray


@dataclass(frozen=True)
class Needs:
    """What the tasks of a stage need of a worker."""

    folders: Sequence[Location] = ()
    drivers_machine: bool = False
    even_one: bool = False  # whether a single task goes to a worker too
    gpu: bool = False
    actors: int = 0  # the most that keep the function, for one that is slow to load; 0 for plain tasks
    open_calls: int = 0  # of all actors together, for a function that mostly waits


class Executor(Protocol):
    def takes(self, is_large: bool, needs: Needs) -> bool:
        """Whether the work gains from it, and it has workers for it."""

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any], needs: Needs) -> Iterator[tuple[int, Any]]:
        """Each task's place and result, in any order. A task may be run more than once."""


def in_a_loop(function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    return enumerate(map(function, tasks))
