"""A Tune callback that stays in the driver."""

from collections.abc import Callable
from typing import Any, Self

from ray.tune import Stopper
from ray.tune.progress_reporter import TrialProgressCallback


class Watcher(TrialProgressCallback, Stopper):
    """It takes the place of the callback with which Tune prints every trial, however quiet it is told to be.

    Tune copies and pickles its callbacks, to restore runs, which we never do. The action holds the whole run.
    """

    def __init__(self, after_each_trial: Callable[[], None] = lambda: None) -> None:
        self._action = after_each_trial
        self.error: BaseException | None = None

    def fail(self, error: BaseException) -> None:
        """Stop all trials. Raised through Tune, it would leave them holding their CPUs."""
        self.error = self.error or error

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        try:
            if self.error is None:
                self._action()
        except BaseException as error:
            self.fail(error)

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.error is not None

    def log_result(self, *_: Any, **__: Any) -> None:
        pass

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}
