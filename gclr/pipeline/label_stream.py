"""Get `label`'s questions to the engines and their answers into Parquet parts, with few of them in memory at once."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gclr.asking.questions import QUESTIONS, Answerer
from gclr.io.progress import Progress
from gclr.io.storage import remove_folder
from gclr.llm.model import Engine, Usage
from gclr.llm.requests import Request, Unanswered
from gclr.runtime.part_stream import stream_row_groups

_BATCHES_PER_FILE = 64


class Pool(Protocol):
    prompts_per_call: int


@runtime_checkable
class SharedPool(Pool, Protocol):
    """Other processes can call it. An endpoint is none: its key and its count of tokens stay in this one."""

    open_calls: int

    def client(self) -> Engine: ...


class _NotCached(Exception):
    pass


def answer_nodes(
    nodes: np.ndarray,
    answered_before: int,
    budget: int,
    questions: Callable[[np.ndarray], pa.Table],
    answerer: Answerer,
    pool: Pool,
    progress: Progress,
) -> tuple[Usage, str | None]:
    """Returns what they cost, and the last failure's cause."""
    usage, done, last_error = Usage(), answered_before, None
    size = pool.prompts_per_call
    if isinstance(pool, SharedPool) and len(nodes) < budget and len(nodes) <= size * pool.open_calls:
        size *= pool.open_calls  # a small round is over sooner than a stream has started
    batches = [nodes[first : first + size] for first in range(0, len(nodes), size)]
    with closing(_reports(batches, questions, answerer, pool)) as reports:
        for report in reports:
            usage += Usage(**report["usage"])
            done, last_error = done + report["rows"], report["last"] or last_error
            progress.update(done, budget, "nodes")
    return usage, last_error


def _reports(
    batches: Sequence[np.ndarray], questions: Callable[[np.ndarray], pa.Table], answerer: Answerer, pool: Pool
) -> Generator[dict[str, Any], None, None]:
    """This process answers for as long as the cache has everything, so that a repeat starts neither Ray nor a model."""
    if not isinstance(pool, SharedPool) or len(batches) == 1:
        yield from _in_turn(batches, questions, answerer)
        return
    from_cache = replace(answerer, engine=_no_engine)
    for number, batch in enumerate(batches):
        try:
            report = from_cache(questions(batch))
        except _NotCached:
            yield from _streamed(batches[number:], questions, answerer, pool)
            return
        yield report


def _in_turn(
    batches: Sequence[np.ndarray], questions: Callable[[np.ndarray], pa.Table], answerer: Answerer
) -> Iterator[dict[str, Any]]:
    """A batch file gets the questions of the whole round."""
    is_waiting = False
    for batch in batches:
        try:
            yield answerer(questions(batch))
        except Unanswered:
            is_waiting = True
    if is_waiting:
        raise Unanswered


def _no_engine(_: Sequence[Request]) -> NoReturn:
    raise _NotCached


def _streamed(
    batches: Sequence[np.ndarray], questions: Callable[[np.ndarray], pa.Table], answerer: Answerer, pool: SharedPool
) -> Iterator[dict[str, Any]]:
    """The questions are written before the engines start, so that no GPU waits for them."""
    # In a run's folder, what a killed run leaves is found again. A bucket would only add an upload and a download.
    work = answerer.parts.parent
    folder = work / "questions" if isinstance(work, Path) else Path(tempfile.mkdtemp(prefix="gclr-"))
    try:
        groups = list(_write_row_groups(batches, questions, folder))
        yield from stream_row_groups(groups, replace(answerer, engine=pool.client()), pool.open_calls)
    finally:
        remove_folder(folder)


def _write_row_groups(
    batches: Sequence[np.ndarray], questions: Callable[[np.ndarray], pa.Table], folder: Path
) -> Iterator[tuple[Path, int]]:
    folder.mkdir(parents=True, exist_ok=True)
    for first in range(0, len(batches), _BATCHES_PER_FILE):
        file = folder.resolve() / f"{first}.parquet"
        with pq.ParquetWriter(file, QUESTIONS) as writer:
            for number, batch in enumerate(batches[first : first + _BATCHES_PER_FILE]):
                writer.write_table(questions(batch))
                yield file, number
