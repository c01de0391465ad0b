"""A sweep file, and the points in settings space that it stands for."""

import itertools
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import pydantic
from pydantic import Field

from gclr.errors import GclrError
from gclr.settings import ClusterSettings, ColumnSettings, LabelSettings, LearnSettings, RunSettings, StrictModel

MAX_TRIALS = 10_000
SEEDS_DONE = "seeds_done"  # what a scheduler counts a trial's time in
_VARIANT = "variant number"
_SETTINGS: dict[str, type[RunSettings]] = {"cluster": ClusterSettings, "label": LabelSettings, "learn": LearnSettings}
_RANKINGS = {  # the first is the default, and reads no label that scores the result
    "cluster": ("label_free", "accuracy", "nmi", "ari", "f1", "conductance", "modularity", "answer_accuracy"),
    "label": ("label_free", "accuracy", "f1", "nmi", "answer_accuracy"),
    "learn": ("validation_accuracy", "llm_accuracy", "accuracy", "f1"),
}


class Distribution(StrictModel):
    """Exactly one field is set. Both ends of `randint` are included."""

    uniform: tuple[float, float] | None = None
    loguniform: tuple[pydantic.PositiveFloat, pydantic.PositiveFloat] | None = None
    randint: tuple[int, int] | None = None
    choice: list[Any] | None = Field(None, min_length=1)

    @pydantic.model_validator(mode="after")
    def _check_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give a list of values, or one of uniform, loguniform, randint and choice")
        return self

    @property
    def ends(self) -> Sequence[Any]:
        return self.choice or self.randint or self.uniform or self.loguniform or ()


class Component(pydantic.BaseModel):
    """One of Tune's searchers or schedulers, by its name there. Other fields are its arguments."""

    model_config = pydantic.ConfigDict(extra="allow", frozen=True)
    name: str

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class SweepPlan(StrictModel):
    command: Literal["cluster", "label", "learn"] = "cluster"
    graph: str | None = None
    settings: dict[str, Any] = Field({})  # of every trial
    variants: list[dict[str, Any]] = Field([{}], min_length=1)  # settings that change together
    grid: dict[str, pydantic.conlist(Any, min_length=1)] = Field({})  # type: ignore[valid-type]
    random: dict[str, Distribution] = Field({})
    # Draws from `random`, each crossed with the variants and the grid; or a searcher's suggestions.
    samples: int = Field(10, ge=1)
    seeds: list[int] = Field([0, 1, 2], min_length=1)
    rank_by: str | None = None
    searcher: Component | None = None
    scheduler: Component | None = None

    @pydantic.model_validator(mode="after")
    def _check_ranking(self) -> Self:
        if self.ranked_by not in _RANKINGS[self.command]:
            raise ValueError(f"rank_by takes one of {', '.join(_RANKINGS[self.command])}")
        if self.scheduler and self.scheduler.name.lower().startswith("pb"):
            raise ValueError("a trial's settings cannot change between its seeds, so population-based training is out")
        return self

    @property
    def ranked_by(self) -> str:
        return self.rank_by or _RANKINGS[self.command][0]

    @property
    def is_less_better(self) -> bool:
        return self.ranked_by == "conductance"

    @property
    def is_steered(self) -> bool:
        """Whether the scores decide which trials run."""
        return bool(self.searcher or self.scheduler)

    @property
    def settings_class(self) -> type[RunSettings]:
        return _SETTINGS[self.command]

    @property
    def listed(self) -> dict[str, list[Any]]:
        """The grid, with the variants by their numbers."""
        return self.grid | {_VARIANT: list(range(len(self.variants)))}

    @property
    def sample_count(self) -> int:
        return self.samples if self.random or self.searcher else 1

    @property
    def trial_count(self) -> int:
        """At most: a point with one seed counts as one."""
        return math.prod([len(self.seeds), self.sample_count, *map(len, () if self.searcher else self.listed.values())])

    def narrowed(self, fixed: Container[str], seed: int | None) -> "SweepPlan":
        """Settings that the caller has `fixed` do not vary."""
        if any("seed" in names for names in (self.settings, self.grid, self.random, *self.variants)):
            raise GclrError("A sweep takes its seeds from `seeds`; it averages over them and never picks one.")

        def free(named: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in named.items() if name not in fixed}

        changes: dict[str, Any] = {
            "grid": {name: _distinct(values) for name, values in free(self.grid).items()},
            "random": free(self.random),
        }
        changes |= {
            "variants": _distinct(map(free, self.variants)),
            "seeds": _distinct(self.seeds if seed is None else [seed]),
        }
        if (plan := self.model_copy(update=changes)).trial_count > MAX_TRIALS:
            raise GclrError(f"The sweep has {plan.trial_count:,} trials; the limit is {MAX_TRIALS:,}.")
        if varied := [name for point in plan.probes() for name in point if name in ColumnSettings.model_fields]:
            raise GclrError(f"A sweep reads its graph once, so {varied[0]} cannot vary; move it to `settings`.")
        return plan

    def point_of(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that a point of Tune's search space stands for."""
        drawn = {
            name: float(f"{config[name]:.4g}") if each.uniform or each.loguniform else config[name]
            for name, each in self.random.items()
        }
        return {name: config[name] for name in self.grid} | self.variants[config[_VARIANT]] | drawn

    def place_of(self, config: Mapping[str, Any]) -> tuple[Any, ...]:
        """For an order of the points that does not depend on which trial came first."""
        listed = [
            list(map(str, values)).index(str(config[name]))
            for name, values in self.listed.items()
            if name not in self.random
        ]
        return *listed, *(str(config[name]) for name in self.random)

    def probes(self) -> list[dict[str, Any]]:
        """Points that show any bad value before work begins: the grid, with each end of each distribution."""
        cells = itertools.islice(itertools.product(*self.listed.values()), MAX_TRIALS)
        first = {name: each.ends[0] for name, each in self.random.items()}
        draws = [first, *(first | {name: end} for name, each in self.random.items() for end in each.ends[1:])]
        configs = (dict(zip(self.listed, cell, strict=True)) | draw for cell, draw in itertools.product(cells, draws))
        return _distinct(map(self.point_of, configs))


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
