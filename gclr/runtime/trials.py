"""Run a function over jobs as Ray Tune trials, and hand back what each returns."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.io.scratch import ScratchFolder
from gclr.runtime.environment import environment
from gclr.runtime.ray_cluster import RayCluster, hide_gpus

_TUNE = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C must end the run, not shrink it
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when told to be silent
}

_LOST_WORKERS = 10  # that one trial outlives; a job's own error is not retried

Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    result: Result | None = None
    error: str | None = None


def run_trials(
    ray_cluster: RayCluster,
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    progress: Progress,
    *,
    gpus: float = 0,
) -> list[Outcome[Result]]:
    """One trial of `function(*job)` a job. An argument that several jobs share is stored and sent once."""
    ray_cluster.wait_for_one(gpus > 0, "A Tune trial", progress)
    import ray
    from ray import tune
    from ray.util.queue import Queue

    from gclr.runtime.placement import beside_the_driver
    from gclr.runtime.tune_callback import Watcher

    # Results travel through an actor, not as checkpoints: no shared storage is needed, and no pickle is stored.
    mailbox = Queue(actor_options={"num_cpus": 0, "label_selector": beside_the_driver()})
    distinct = {id(argument): argument for job in jobs for argument in job}
    stored = {key: ray.put(argument) for key, argument in distinct.items()}
    references = [[stored[id(argument)] for argument in job] for job in jobs]
    outcomes: dict[int, Outcome[Result]] = {}

    def record(index: int, outcome: Outcome[Result]) -> None:
        if index not in outcomes:
            outcomes[index] = outcome
            progress.update(len(outcomes), len(jobs), "trials")

    def trial(config: dict[str, int]) -> None:
        if not gpus:
            hide_gpus()
        try:
            outcome = Outcome(function(*ray.get(references[config["job"]])))
        except Exception as error:
            kind = "" if isinstance(error, GclrError) else f"{type(error).__name__}: "
            outcome = Outcome(error=kind + first_line(error))
        mailbox.put((config["job"], outcome))

    def read_mailbox() -> None:
        while not mailbox.empty():
            record(*mailbox.get())

    space = {"job": tune.grid_search(list(range(len(jobs))))}
    grid = fit_tuner(tune.with_resources(trial, {"cpu": 1, "gpu": gpus}), space, Watcher(read_mailbox))
    read_mailbox()
    mailbox.shutdown(force=True)
    lost = first_line(grid.errors[0]) if grid.errors else "it did not finish"
    for index in range(len(jobs)):
        record(index, Outcome(error=lost))
    return [outcomes[index] for index in range(len(jobs))]


def fit_tuner(trainable: Any, space: dict[str, Any], watcher: Any, **tuning: Any) -> Any:
    """Tune's results. It keeps nothing: our own records are what a repeat goes on from."""
    from ray import tune

    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with ScratchFolder() as storage, environment(_TUNE):
        failures = tune.FailureConfig(max_failures=_LOST_WORKERS)
        running = tune.RunConfig(
            storage_path=str(storage), verbose=0, callbacks=[watcher], stop=watcher, failure_config=failures
        )
        tuned = tune.TuneConfig(reuse_actors=True, **tuning)
        results = tune.Tuner(trainable, param_space=space, tune_config=tuned, run_config=running).fit()
    if watcher.error is not None:
        raise watcher.error
    return results


def send_source_of(user_class: type) -> None:
    """Workers cannot import a module that exists only beside the driver, so its code travels with the trials."""
    from ray import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[user_class.__module__.partition(".")[0]])


def results_of(outcomes: Sequence[Outcome[Result]], what: str) -> list[Result]:
    """All results, or an error: Tune itself returns normally when trials fail."""
    if errors := [outcome.error for outcome in outcomes if outcome.error is not None]:
        raise GclrError(f"{what} failed in {len(errors)} of {len(outcomes)} trials: {errors[0]}")
    return [outcome.result for outcome in outcomes if outcome.result is not None]
