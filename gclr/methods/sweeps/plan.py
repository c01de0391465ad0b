"""A sweep file, and the points in settings space that it stands for."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from gclr.errors import GclrError
from gclr.settings import StrictModel

MAX_TRIALS = 10_000
_RANKINGS = {  # the first is the default, and reads no label that scores the result
    "cluster": ("label_free", "accuracy", "nmi", "ari", "f1", "conductance", "modularity", "answer_accuracy"),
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

    def draw(self, random: np.random.Generator) -> Any:
        if self.choice:
            return self.choice[random.integers(len(self.choice))]
        if self.randint:
            return int(random.integers(min(self.randint), max(self.randint), endpoint=True))
        low, high = sorted(self.uniform or self.loguniform or ())
        share = random.random()
        return float(f"{low + (high - low) * share if self.uniform else low * (high / low) ** share:.4g}")


class SweepPlan(StrictModel):
    command: Literal["cluster", "learn"] = "cluster"
    graph: str | None = None
    settings: dict[str, Any] = Field({})  # of every trial
    variants: list[dict[str, Any]] = Field([{}], min_length=1)  # settings that change together
    grid: dict[str, pydantic.conlist(Any, min_length=1)] = Field({})  # type: ignore[valid-type]
    random: dict[str, Distribution] = Field({})
    samples: int = Field(10, ge=1)  # draws from `random`; each is crossed with the variants and the grid
    seeds: list[int] = Field([0, 1, 2], min_length=1)
    rank_by: str | None = None

    @pydantic.model_validator(mode="after")
    def _check_ranking(self) -> Self:
        if self.ranked_by not in _RANKINGS[self.command]:
            raise ValueError(f"rank_by takes one of {', '.join(_RANKINGS[self.command])}")
        return self

    @property
    def ranked_by(self) -> str:
        return self.rank_by or _RANKINGS[self.command][0]

    def points(self, fixed: Mapping[str, Any]) -> list[dict[str, Any]]:
        """What differs between the trials, seeds aside. Settings that the caller has `fixed` do not vary."""
        if any("seed" in names for names in (self.settings, self.grid, self.random, *self.variants)):
            raise GclrError("A sweep takes its seeds from `seeds`; it averages over them and never picks one.")
        draw_count = self.samples if self.random else 1
        trials = math.prod([len(self.seeds), len(self.variants), draw_count, *map(len, self.grid.values())])
        if trials > MAX_TRIALS:
            raise GclrError(f"The sweep has {trials:,} trials; the limit is {MAX_TRIALS:,}.")
        generator = np.random.default_rng(0)
        draws = [{name: each.draw(generator) for name, each in self.random.items()} for _ in range(draw_count)]
        cells = [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]
        points = (
            {name: value for name, value in (cell | variant | draw).items() if name not in fixed}
            for cell, variant, draw in itertools.product(cells, self.variants, draws)
        )
        return list({repr(point): point for point in points}.values())
