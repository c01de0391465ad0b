"""Progress and results in the terminal. Text from documents and models is never read as markup or control codes."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from gclr.io.progress import Progress
from gclr.report import cluster_wording, label_wording, learn_wording, sweep_wording
from gclr.report.forecast import Forecast
from gclr.report.wording import agreement_lines, audit_lines, audited_cells, correction_lines, set_aside_lines
from gclr.run.summary import Summary

_WORTH_A_LINE_SECONDS = 1.0
_LOG_EVERY_SECONDS = 20.0
_SHOWN_POINTS = _SHOWN_CLASSES = 20

console = Console(markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def say(text: str) -> None:
    console.print(printable(text), soft_wrap=True)


class TerminalProgress(Progress):
    """A spinner in a terminal; in a log, a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._status = console.status("")
        self._logged_at = 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        before, self._logged_at = self.seconds.get(name, 0.0), time.monotonic()
        try:
            with super().stage(name):
                self._show("")
                self._status.start()
                yield
        finally:
            self._show("")
            if not self.open_stages:
                self._status.stop()
        if (seconds := self.seconds[name] - before) >= _WORTH_A_LINE_SECONDS:
            console.print(f"✓ {name} ({seconds:.0f} s)", style="dim")

    def update(self, done: int, total: int, unit: str) -> None:
        self._show(f": {done:,} of {total:,} {unit}")
        if not console.is_terminal and done < total and time.monotonic() - self._logged_at > _LOG_EVERY_SECONDS:
            self._logged_at = time.monotonic()
            say(f"  {self._status.status}")

    def note(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        say(f"Note: {message}")

    def _show(self, detail: str) -> None:
        self._status.update("".join(self.open_stages[-1:]) + detail)


def print_table(rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> None:
    """The first row is the header."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, title in enumerate(rows[0]):
        table.add_column(printable(title), justify="left" if column in text_columns else "right", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    console.print()
    console.print(table)


def _say_findings(summary: Summary, own: Sequence[str]) -> None:
    for line in (*set_aside_lines(summary), *own, *agreement_lines(summary), *correction_lines(summary)):
        say(line)


def print_correction(summary: Summary) -> None:
    if summary.target and not summary.target.proven:
        say(agreement_lines(summary)[-1] if summary.agreement else "The target is not proven.")
    if summary.accuracy is None:
        print_sizes({each.name: each.size for each in summary.classes})
        return
    for line in audit_lines(summary):
        say(line)
    largest_first = sorted(summary.classes, key=lambda each: -each.size)
    rows = [[each.name, f"{each.size:,}", *audited_cells(summary, each.name)] for each in largest_first]
    print_table([["Class", "Size", "Share, corrected", "Precision"], *rows[:_SHOWN_CLASSES]])
    if rest := rows[_SHOWN_CLASSES:]:
        say(f"The report has the other {len(rest):,}.")


def print_clusters(summary: Summary) -> None:
    _say_findings(summary, cluster_wording.findings(summary))
    rows = [
        [str(each.cluster), each.name, f"{each.size:,}", ", ".join((each.keywords or [])[:3])]
        for each in summary.classes
    ]
    print_table([["#", "Name", "Size", "Keywords"], *_under_parents(summary, rows)], text_columns=(1, 3))
    if scores := cluster_wording.score_rows(summary):
        print_table(scores)


def _under_parents(summary: Summary, rows: list[list[str]]) -> list[list[str]]:
    if not (parents := summary.codebook.top_level):
        return rows
    sizes = Counter[str]()
    for each in summary.classes:
        sizes[parents[each.name]] += each.size
    listed = []
    for parent, size in sizes.most_common():
        listed += [["", parent, f"{size:,}", ""]]
        listed += [[number, f"· {name}", *rest] for number, name, *rest in rows if parents[name] == parent]
    return listed


def print_classes(summary: Summary) -> None:
    _say_findings(summary, learn_wording.findings(summary))
    rows = [[each.name, f"{each.size:,}", each.description] for each in summary.classes]
    print_table([["Class", "Size", "Description"], *rows], text_columns=(0, 2))
    if scores := learn_wording.score_rows(summary):
        print_table(scores)


def print_labels(summary: Summary) -> None:
    from gclr.report.overview import update_news  # with NumPy, which --help does without

    _say_findings(summary, [*update_news(summary), *label_wording.findings(summary)])
    print_sizes({each.name: each.size for each in summary.classes})
    if scores := label_wording.score_rows(summary):
        print_table(scores)


def print_forecast(forecast: Forecast) -> None:
    if forecast.steps:
        print_table(forecast.rows())
        console.print()
    for line in forecast.findings():
        say(line)


def print_sizes(sizes: dict[str, int]) -> None:
    names = sorted(sizes, key=lambda name: -sizes[name])
    rows = [[name, f"{sizes[name]:,}"] for name in names[:_SHOWN_CLASSES]]
    if rest := names[_SHOWN_CLASSES:]:
        rows.append([f"({len(rest):,} more)", f"{sum(sizes[name] for name in rest):,}"])
    print_table([["Class", "Size"], *rows])


def print_sweep(summary: dict[str, Any]) -> None:
    print_table(sweep_wording.score_rows(summary)[: _SHOWN_POINTS + 1], text_columns=(1,))
    count = len(summary["standings"])
    more = f" results.csv has all {count} rows." if count > _SHOWN_POINTS else ""
    say(f"\nPercent; mean ± sd of {len(summary['seeds'])} seeds.{more}")
