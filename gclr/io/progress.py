"""How a run tells its caller what it is doing. This base class times the stages and shows only warnings."""

import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from gclr.errors import GclrWarning


class Progress:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # without the time of the stages inside
        self.open_stages: list[str] = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        self.open_stages.append(name)
        try:
            yield
        finally:
            elapsed = time.perf_counter() - started
            self.seconds[self.open_stages.pop()] += elapsed
            if self.open_stages:
                self.seconds[self.open_stages[-1]] -= elapsed

    def timings(self) -> dict[str, float]:
        return {name: round(seconds, 3) for name, seconds in self.seconds.items()}

    def update(self, done: int, total: int, unit: str) -> None:
        """How far the current stage has come."""

    def note(self, message: str) -> None:
        """Something that the user should read."""

    def warn(self, message: str) -> None:
        """Something that was passed over or assumed, which no caller should miss."""
        warnings.warn(message, GclrWarning, stacklevel=2)
