"""A sweep on Ray Tune. A trial is one point of the search space, and reports its mean scores after each seed."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gclr.errors import GclrError, first_line
from gclr.io.progress import Progress
from gclr.methods.sweeps.plan import SEEDS_DONE, Component, Distribution, SweepPlan
from gclr.runtime.ray_cluster import RayCluster, hide_gpus
from gclr.runtime.trials import fit_tuner

Config = dict[str, Any]
# Takes a point and the sweep's host, and yields the metrics to report.
Trial = Callable[[Config, Any], Iterator[dict[str, float]]]


@dataclass(frozen=True)
class Placement:
    is_bound: bool  # to the driver's node, where the graph's shards are
    gpus: int  # of each trial
    at_once: int | None


def search_space(plan: SweepPlan) -> Config:
    """A searcher picks from the grid's values too."""
    from ray import tune

    def domain(wanted: Distribution) -> Any:
        if wanted.choice or wanted.randint:
            return tune.choice(wanted.choice) if wanted.choice else tune.randint(min(wanted.ends), max(wanted.ends) + 1)
        return (tune.uniform if wanted.uniform else tune.loguniform)(min(wanted.ends), max(wanted.ends))

    listed = tune.choice if plan.searcher else tune.grid_search
    return {name: listed(values) for name, values in plan.listed.items()} | {
        name: domain(each) for name, each in plan.random.items()
    }


def run_search(
    ray_cluster: RayCluster,
    plan: SweepPlan,
    trial: Trial,
    host: object,
    placement: Placement,
    earlier: Sequence[Config],
    progress: Progress,
) -> list[tuple[Config, str]]:
    """Returns the points whose workers were lost too often, with the cause. A searcher tries `earlier` ones first."""
    from ray import tune

    tuning = {"search_alg": _searcher(plan, earlier), "scheduler": _scheduler(plan), "metric": plan.ranked_by}
    tuning |= {"mode": "min" if plan.is_less_better else "max", "num_samples": plan.sample_count}
    ray_cluster.connect()
    from gclr.runtime.placement import drivers_node_resource
    from gclr.runtime.switchboard import line_to
    from gclr.runtime.tune_callback import Watcher

    resources, at_once = tune.PlacementGroupFactory([{"CPU": 1, "GPU": placement.gpus}]), placement.at_once
    if placement.is_bound:  # a cluster's head may offer no CPU
        resources, at_once = tune.PlacementGroupFactory([drivers_node_resource()]), os.cpu_count()
    else:
        ray_cluster.wait_for_one(placement.gpus > 0, "A Tune trial", progress)
    if plan.searcher:  # it learns only from trials that have ended
        at_once = at_once or max(ray_cluster.total("CPU"), 1)
    watcher, gpus = Watcher(), placement.gpus
    with line_to(host, watcher.fail) as line:

        def trainable(config: Config) -> None:
            if not gpus:
                hide_gpus()
            for metrics in trial(config, line):
                tune.report(metrics)

        results = fit_tuner(
            tune.with_resources(trainable, resources),
            search_space(plan),
            watcher,
            max_concurrent_trials=at_once,
            **tuning,
        )
    return [(each.config or {}, first_line(each.error)) for each in results if each.error]


def _searcher(plan: SweepPlan, earlier: Sequence[Config]) -> Any:
    from ray.tune.search import BasicVariantGenerator, create_searcher

    if plan.searcher is None:
        return BasicVariantGenerator(random_state=0, constant_grid_search=True)
    return _made(create_searcher, plan.searcher, "searcher", {"points_to_evaluate": list(earlier)} if earlier else {})


def _scheduler(plan: SweepPlan) -> Any:
    from ray.tune import create_scheduler

    timing = {"time_attr": SEEDS_DONE, "max_t": len(plan.seeds) + 1, "grace_period": 1}
    return plan.scheduler and _made(create_scheduler, plan.scheduler, "scheduler", timing)


def _made(create: Callable[..., Any], chosen: Component, what: str, ours: Mapping[str, Any]) -> Any:
    try:
        return create(chosen.name, **{**ours, **(chosen.model_extra or {})})
    except (AssertionError, ImportError, TypeError, ValueError) as error:
        raise GclrError(f"Cannot use the {what} {chosen.name}: {first_line(error)}") from error
