"""Draw nodes from all of a pool: evenly, or the doubtful ones likelier."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from gclr.evidence.proof import weights_of
from gclr.io.arrays import array, table_of
from gclr.stages.pick import STRATUM_NODES, Candidates, Pool
from gclr.stages.views import ShardedViews, ViewShards
from gclr.views.linalg import row_sample
from gclr.views.views import Views

# The labels of these nodes, as in `gclr.evidence.sets`, and the chance that the source would give others.
Guess = Callable[[np.ndarray, Views], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Draw:
    """The first nodes of a random order."""

    rows: pa.Table  # `node`, `key`, `labels` and `doubt`
    total_weight: float  # of all that could have been drawn


def even_sample(pool: Pool, count: int) -> np.ndarray:
    """From all strata, since asking thins out the doubtful nodes of some before others."""
    sample = partial(_sample, pool.candidates, count / max(len(pool), 1))
    return np.concatenate(pool.stages.collect("sample candidates", sample, pool.candidates.strata))


def weighted_draw(
    pool: Pool, views: ShardedViews, asked: np.ndarray, guess: Guess, least: float, seed: list[int], count: int
) -> Draw:
    """The order of exponential keys over the weights is that of drawing one by one (Efraimidis and Spirakis, 2006)."""
    strata = pool.candidates.strata
    source = views.shards if pool.stages.spreads(len(strata)) else views
    tasks = [(stratum, asked[asked // STRATUM_NODES == stratum]) for stratum in strata]
    draw = partial(_draw, pool.candidates, source, guess, least, seed, count)
    heads, totals = list[pa.Table](), np.zeros(len(tasks))
    for place, own in pool.stages.map("draw nodes", draw, tasks):
        heads, totals[place] = [pa.concat_tables([*heads, own.rows]).sort_by("key")[:count]], own.total_weight
    return Draw(heads[0], float(totals.sum()))


def _sample(candidates: Candidates, share: float, stratum: int) -> np.ndarray:
    nodes = candidates.of(stratum)
    return nodes[row_sample(len(nodes), int(np.ceil(share * len(nodes))), stratum)]


def _draw(
    candidates: Candidates,
    views: ViewShards | ShardedViews,
    guess: Guess,
    least: float,
    seed: list[int],
    count: int,
    task: tuple[int, np.ndarray],
) -> Draw:
    """All of the stratum is predicted, in the last stage's blocks, so that these are the labels that are written."""
    stratum, asked = task
    nodes = candidates.strata.nodes(stratum)
    labels, doubts = guess(nodes, views.take(nodes))
    keys = np.random.default_rng([*seed, stratum]).exponential(size=len(nodes)) / weights_of(doubts, least)
    rows = table_of({"node": nodes, "key": keys, "labels": labels, "doubt": doubts})
    rows = rows.take(np.setdiff1d(candidates.of(stratum), asked) - nodes[0])
    return Draw(rows.sort_by("key")[:count], float(weights_of(array(rows, "doubt"), least).sum()))
