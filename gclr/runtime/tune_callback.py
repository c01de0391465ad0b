"""A Tune callback that stays in the driver."""

from collections.abc import Callable
from typing import Any, Self

from ray.tune.progress_reporter import TrialProgressCallback


class AfterEachTrial(TrialProgressCallback):
    """It takes the place of the callback with which Tune prints every trial, however quiet it is told to be.

    Tune copies and pickles its callbacks, to restore runs, which we never do. The action holds the whole run.
    """

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        self._action()

    def log_result(self, *_: Any, **__: Any) -> None:
        pass

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}
