"""The lines that a run prints."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.speed.sides import Figures

TITLES = ("Work", "Against", "Unit", "gclr", "The other", "Speed ratio", "Range", "Target", "Quality: gclr, the other")


def median(runs: Sequence[Figures], name: str) -> float:
    return statistics.median(run[name] for run in runs)


def qualities(title: str, name: str, *sides: Sequence[Figures]) -> str:
    """Means, in percent."""
    return f"{title} " + ", ".join(f"{100 * statistics.mean(run[name] for run in runs):.1f}" for runs in sides)


@dataclass(frozen=True)
class Comparison:
    """The ratio is of the medians; the range is of the ratios within each repeat."""

    work: str
    against: str
    unit: str  # a rate if it ends in "/s", and otherwise a time
    ours: Sequence[float]
    theirs: Sequence[float]
    target: float
    quality: str = ""

    def cells(self) -> tuple[str, ...]:
        ours, theirs = statistics.median(self.ours), statistics.median(self.theirs)
        ratio, each = self._ratio(ours, theirs), list(map(self._ratio, self.ours, self.theirs))
        figures = (f"{ours:.3g}", f"{theirs:.3g}", f"{ratio:.3g}×", f"{min(each):.3g} to {max(each):.3g}")
        target = f"{self.target:.2g}×" + ", missed" * (ratio < self.target)
        return self.work, self.against, self.unit, *figures, target, self.quality

    def _ratio(self, ours: float, theirs: float) -> float:
        return ours / theirs if self.unit.endswith("/s") else theirs / ours


Finding = Comparison | str  # a sentence is printed below the table


def column(runs: Sequence[Figures], name: str) -> list[float]:
    return [run[name] for run in runs]
