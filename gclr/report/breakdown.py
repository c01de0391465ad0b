"""The classes over a column of the user's: periods, if it holds dates, and else its commonest values."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MOST_PERIODS, _MOST_VALUES = 24, 12
_PERIODS = {"D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}
_NEARLY_ALL = 0.9
_GUESSED_FROM = 30
_SHORT_YEAR = r"^([0-9]{1,2}[-./]\w{1,3}[-./])([0-9]{2})\b"  # which pandas does not guess
_AMBIGUOUS = (
    "Its dates can be read with the day or the month first, so they are not put in order. Write them as 2025-03-31."
)


@dataclass(frozen=True)
class Breakdown:
    """Of a sample of the nodes."""

    values: pd.Series
    sets: np.ndarray  # their labels, as in `gclr.evidence.sets`


@dataclass(frozen=True)
class Columns:
    titles: list[str]
    totals: np.ndarray  # of the nodes
    counts: np.ndarray  # [classes, columns]
    period: str | None  # None unless they are dates
    note: str = ""


def columns_of(sample: Breakdown, class_count: int) -> Columns | None:
    """None if the column is empty, or has but one value."""
    if sample.values.nunique() < 2:
        return None
    readings, note, period = _readings(sample.values), "", None
    if len(readings) == 1:
        groups, period = _in_periods(readings[0])
    else:
        groups, note = _commonest(sample.values), _AMBIGUOUS * bool(readings)
    if len(groups.categories) < 2:
        return None
    counts, places = np.zeros((class_count + 1, len(groups.categories) + 1), int), groups.codes
    np.add.at(counts, (sample.sets, places[:, None]), 1)  # -1 stands for no class, and for no value
    totals = np.bincount(places[places >= 0], minlength=len(groups.categories))
    return Columns(list(map(str, groups.categories)), totals, counts[:-1, :-1], period, note)


def _readings(values: pd.Series) -> list[pd.Series]:
    """The ways to read nearly all of them as dates. One format must serve for all."""
    values = values.str.replace(_SHORT_YEAR, lambda found: f"{found[1]}{20 - (found[2] >= '69')}{found[2]}", regex=True)
    known = values[values.str.contains("[0-9]", na=False)]  # the others are words such as "n/a"
    if 2 * len(known) < values.count():
        return []
    for digits, unit in ((10, "s"), (13, "ms")):
        if known.str.fullmatch(rf"1[0-9]{{{digits - 1}}}(\.[0-9]*)?").all():
            return [pd.to_datetime(values.astype(float), unit=unit, utc=True)]
    with warnings.catch_warnings(action="ignore"):  # about a day that cannot come first
        guesses = {guess_datetime_format(each, first) for each in known[:_GUESSED_FROM] for first in (False, True)}
    forms = sorted(each for each in guesses if each and "%y" in each.lower())
    for tried in (["ISO8601"], forms):
        parsed = [pd.to_datetime(values, format=form, errors="coerce", utc=True) for form in tried]
        best = [each for each in parsed if each.count() >= max(_NEARLY_ALL * len(known), *map(pd.Series.count, parsed))]
        if best:
            return best[:1] if all(each.equals(best[0]) for each in best) else best
    return []


def _in_periods(dates: pd.Series) -> tuple[pd.Categorical, str]:
    """The shortest that are few enough. A stray date, such as one in 1900, is left out."""
    dates = dates.dt.tz_localize(None)
    low, high = dates.quantile([0.005, 0.995], "nearest")
    for code in _PERIODS:
        if len(span := pd.period_range(low, high, freq=code)) <= _MOST_PERIODS:
            break
    titles = span.start_time.strftime("%Y-%m-%d") if code == "W" else span.astype(str)
    return pd.Categorical.from_codes(span.get_indexer(dates.dt.to_period(code)), titles), _PERIODS[code]


def _commonest(values: pd.Series) -> pd.Categorical:
    shown = values.value_counts().index[:_MOST_VALUES].tolist()
    rest = f"({values.nunique() - len(shown):,} others)"
    grouped = values.where(values.isin(shown) | values.isna(), rest)
    return pd.Categorical(grouped, list(dict.fromkeys([*shown, *[rest] * (values.nunique() > len(shown))])))
