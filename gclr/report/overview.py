"""What the page opens with: how large each class is, and what is new or growing."""

from typing import Any

import numpy as np

from gclr.report.breakdown import Breakdown, Columns, columns_of
from gclr.report.wording import audited_cells
from gclr.run.summary import Summary

_CHARTED_CLASSES, _NAMED_TRENDS = 8, 5
_LEAST_DEVIATIONS, _LEAST_RATIO = 3.0, 1.25  # among many classes, some always move by chance
_RECENT_SHARE, _MOST_IN_THE_REST = 1 / 3, 0.5


def overview(summary: Summary, sample: Breakdown | None) -> dict[str, Any]:
    order = sorted(range(len(summary.classes)), key=lambda place: -summary.classes[place].size)
    sizes = [
        summary.classes[at].model_dump() | {"place": at, "audited": audited_cells(summary, summary.classes[at].name)}
        for at in order
    ]
    columns = columns_of(sample, len(summary.classes)) if sample else None
    chart = columns and sample and _chart(summary, columns, order, len(sample.sets))
    return {"sizes": sizes, "news": [*update_news(summary), *_over_time(summary, columns)], "chart": chart}


def update_news(summary: Summary) -> list[str]:
    if not summary.updates:
        return []
    update, recent = summary.updates[-1], np.zeros(len(summary.classes))
    np.add.at(recent, [summary.places_by_number[number] for number in update.sizes], list(update.sizes.values()))
    earlier, count = (np.array([each.size for each in summary.classes]) - recent).clip(0), update.added + update.changed
    is_old = np.array([not each.new for each in summary.classes])
    return [
        f"The last update added {update.added:,} documents"
        + f" and changed {update.changed:,}" * bool(update.changed)
        + ".",
        *(f"New class: {each.name} ({each.size:,} documents)." for each in summary.classes if each.new),
        *_trends(summary, earlier * is_old, summary.graph.nodes - count, recent * is_old, count, "in the update"),
    ]


def _over_time(summary: Summary, columns: Columns | None) -> list[str]:
    if columns is None or columns.period is None:
        return []
    earlier = int(np.searchsorted(columns.totals.cumsum(), (1 - _RECENT_SHARE) * columns.totals.sum()))
    since = min(earlier + 1, len(columns.totals) - 1)
    parts = [(columns.counts[:, own].sum(1), columns.totals[own].sum()) for own in (slice(since), slice(since, None))]
    when = f"from {columns.titles[since]} on"
    return _trends(summary, *parts[0], *parts[1], when) or [f"No class's share {when} differs clearly from before."]


def _trends(
    summary: Summary, earlier: np.ndarray, earlier_count: int, recent: np.ndarray, recent_count: int, when: str
) -> list[str]:
    """By the z-test of two proportions."""
    if not earlier_count or not recent_count:
        return []
    before, now, pooled = (
        earlier / earlier_count,
        recent / recent_count,
        (earlier + recent) / (earlier_count + recent_count),
    )
    error = np.sqrt(pooled * (1 - pooled) * (1 / earlier_count + 1 / recent_count)) + 1 / min(
        earlier_count, recent_count
    )
    deviations = (now - before) / error
    is_clear = (abs(deviations) >= _LEAST_DEVIATIONS) & (
        np.maximum(before, now) >= _LEAST_RATIO * np.minimum(before, now)
    )
    clearest = [at for at in np.argsort(-abs(deviations), kind="stable") if is_clear[at]][:_NAMED_TRENDS]
    return [
        f"{'Growing' if now[at] > before[at] else 'Shrinking'}: {summary.names[at]} has {now[at]:.1%} of the documents "
        f"{when}, and had {before[at]:.1%} before."
        for at in sorted(clearest, key=lambda at: -deviations[at])
    ]


def _chart(summary: Summary, columns: Columns, order: list[int], sampled: int) -> dict[str, Any]:
    """Stacked columns of some classes, and a table of all. A sample's counts are scaled up."""
    counts, totals = (
        np.rint(each * summary.graph.nodes / sampled).astype(int) for each in (columns.counts, columns.totals)
    )
    expected = np.outer(columns.counts.sum(1), columns.totals / max(columns.totals.sum(), 1))
    unevenness = ((columns.counts - expected) ** 2 / (expected + 1)).sum(1)  # Pearson's statistic
    # Among many classes, the largest are small beside the rest, and say little.
    is_crowded = counts[order[_CHARTED_CLASSES:]].sum() > _MOST_IN_THE_REST * counts.sum()
    charted = (np.argsort(-unevenness, kind="stable").tolist() if is_crowded else order)[:_CHARTED_CLASSES]
    series = [{"place": at, "name": summary.names[at], "counts": counts[at].tolist()} for at in charted]
    if (rest := order[_CHARTED_CLASSES:]) and not is_crowded:
        series.append({"place": -1, "name": f"{len(rest):,} other classes", "counts": counts[rest].sum(0).tolist()})
    heights = np.sum([each["counts"] for each in series], 0)
    shares = columns.counts / columns.totals.clip(1)
    return {
        "by": columns.period or summary.settings.get("by") or "date",
        "titles": columns.titles,
        "totals": (heights if is_crowded else totals).tolist(),
        "is_crowded": is_crowded,
        "series": series,
        "highest": max(int(heights.max()), 1),
        "rows": [{"name": summary.names[at], "shares": shares[at].tolist()} for at in order],
        "note": f"{columns.note} {f'Estimated from a sample of {sampled:,}.' * (sampled < summary.graph.nodes)}",
    }
