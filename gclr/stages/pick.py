"""Pick a round's nodes. Each stratum, a fixed run of node numbers, picks its share, whatever the shards are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from gclr.asking.selection import Picker, Predict
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import NO_ANSWER
from gclr.io.arrays import array, places_in, table_of
from gclr.io.graph import Graph
from gclr.io.shards import Sharding, Shards
from gclr.stages.predict import twin_keys
from gclr.stages.runner import Stages
from gclr.stages.views import ShardedViews, ViewShards
from gclr.views.linalg import row_sample
from gclr.views.views import Views

STRATUM_NODES = 2**16
_PREDICTED_PER_TASK = 2**14


@dataclass(frozen=True)
class Candidates:
    """The nodes that a table has an answer for, or else those with a text; but none that has a given label."""

    graph: Graph
    table: Shards | None
    given: np.ndarray  # in order
    strata: Sharding
    skips_non_answers: bool

    def of(self, stratum: int) -> np.ndarray:
        nodes = self.strata.nodes(stratum)
        if self.skips_non_answers:
            is_possible = ~self.graph.cleaned_column("is_empty", nodes)
        elif self.table is None:
            is_possible = self.graph.column("has_text", nodes)
        else:
            is_possible = array(self.table.take(nodes), "label") != NO_ANSWER
        return nodes[is_possible & (places_in(self.given, nodes) < 0)]

    def count_in(self, stratum: int) -> int:
        return len(self.of(stratum))


class Pool:
    """The driver's count of the candidates. Rounds take turns at the strata, so that all of the graph is looked at."""

    def __init__(
        self,
        stages: Stages,
        graph: Graph,
        table: Shards | None,
        given: Sequence[int] | np.ndarray = (),
        skips_non_answers: bool = False,
    ) -> None:
        self.stages = stages
        self.candidates = candidates = Candidates(
            graph, table, np.sort(np.asarray(given, int)), Sharding(len(graph), STRATUM_NODES), skips_non_answers
        )
        self._counts = np.array(stages.collect("count candidates", candidates.count_in, candidates.strata))

    def __len__(self) -> int:
        return int(self._counts.sum())

    def first(self, count: int) -> np.ndarray:
        """A sample."""
        strata = np.flatnonzero((self._counts > 0) & (self._counts.cumsum() - self._counts < count)).tolist()
        return np.concatenate(self.stages.collect("count candidates", self.candidates.of, strata))[:count]

    def pick(self, views: ShardedViews, asked: np.ndarray, turn: int, picker: Picker, count: int) -> np.ndarray:
        """`count` of those not yet `asked`, sorted."""
        asked = asked[asked < len(views)]  # an update has those of the earlier run too
        of_asked = asked // STRATUM_NODES
        left = self._counts - np.bincount(of_asked, minlength=len(self._counts))
        wanted = int(min(picker.pool_size(count), left.sum()))
        strata = np.roll(np.arange(len(left)), -turn * -(-wanted // max(int(left.mean()), 1)))
        strata = strata[(left[strata] > 0) & (left[strata].cumsum() - left[strata] < wanted)]
        quotas = np.diff(np.append(0, left[strata].cumsum()) * min(count, wanted) // max(left[strata].sum(), 1))
        looked_at = np.maximum(-(-left[strata] * wanted // max(left[strata].sum(), 1)), quotas)
        tasks = [
            (each, asked[of_asked == each], *sizes) for each, *sizes in zip(strata, looked_at, quotas, strict=True)
        ]
        tasks = [task for task in tasks if task[-1]]
        source, graph = views.shards if self.stages.spreads(len(tasks)) else views, views.shards.graph
        keys_of = partial(twin_keys, graph, bool(views.shards.over_links))
        known = np.unique(array(self.stages.gather(keys_of, asked, graph.sharding), "key"))
        pick = partial(_pick, self.candidates, source, picker, partial(_are_new, keys_of, known))
        picked = self.stages.collect("pick nodes", pick, tasks)
        return np.sort(np.concatenate([np.array([], int), *picked]))


def beliefs_of(views: ShardedViews, predict: Predict, nodes: np.ndarray) -> Beliefs:
    groups = np.array_split(nodes, max(1, -(-len(nodes) // _PREDICTED_PER_TASK)))
    found = dict(views.map(partial(_predicted, predict), [(each, each) for each in groups], "predict some nodes"))
    return Beliefs.joined([found[place] for place in range(len(groups))])


def given_labels(stages: Stages, graph: Graph) -> pa.Table:
    """The `node`, `label` and `split` of each node that has a label."""
    shards = graph.sharding if graph.label_names else [0]
    return pa.concat_tables(stages.collect("find given labels", partial(_labelled, graph), shards))


def _labelled(graph: Graph, shard: int) -> pa.Table:
    table = graph.nodes.read(shard, "label", "split")
    columns = {"node": graph.sharding.nodes(shard), "label": table["label"], "split": table["split"]}
    return table_of(columns).filter(array(table, "label") >= 0)


def _predicted(predict: Predict, views: Views, nodes: np.ndarray) -> Beliefs:
    return predict(nodes, views)


def _are_new(keys_of: Callable[[np.ndarray], pa.Table], known: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Whether each is the first of its twins, none of which has been asked about."""
    keys, is_first = array(keys_of(nodes), "key"), np.full(len(nodes), False)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return (keys == 0) | (is_first & (places_in(known, keys) < 0))


def _pick(
    candidates: Candidates,
    views: ViewShards | ShardedViews,
    picker: Picker,
    are_new: Callable[[np.ndarray], np.ndarray],
    task: tuple[int, np.ndarray, int, int],
) -> np.ndarray:
    stratum, asked, looked_at, count = task
    nodes = np.setdiff1d(candidates.of(stratum), asked)
    nodes = nodes[row_sample(len(nodes), looked_at, picker.seed)]
    new = nodes[is_new := are_new(nodes)]
    if count >= len(new):  # the question about a copy is the same, so the cache answers it
        return np.append(new, nodes[~is_new][: count - len(new)])
    return new[picker(new, views.take(new), count)]
