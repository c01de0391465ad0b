"""A Tune callback that stays in the driver."""

from collections.abc import Callable
from typing import Any, Self

from ray.tune import Stopper
from ray.tune.progress_reporter import TrialProgressCallback


class AfterEachTrial(TrialProgressCallback, Stopper):
    """It takes the place of the callback with which Tune prints every trial, however quiet it is told to be.

    Tune copies and pickles its callbacks, to restore runs, which we never do. The action holds the whole run.
    """

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self.error: BaseException | None = None

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        try:
            if self.error is None:
                self._action()
        except BaseException as error:  # raised through Tune, it would leave the other trials holding their CPUs
            self.error = error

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
