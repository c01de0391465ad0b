"""A Tune callback that stays in the driver."""

from collections.abc import Callable
from typing import Any, Self

from ray import tune


class AfterEachTrial(tune.Callback):
    """Tune copies and pickles its callbacks, to restore runs, which we never do. The action holds the whole run."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        self._action()

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}
