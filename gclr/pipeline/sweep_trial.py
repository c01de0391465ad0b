"""A sweep's trial on its worker: whole runs, one for each seed, on what the driver shares."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gclr.errors import GclrError, first_line
from gclr.evidence.model import Fitted
from gclr.evidence.table import Evidence
from gclr.io.arrays import array
from gclr.io.scratch import ScratchFolder
from gclr.io.shards import node_blocks
from gclr.llm.requests import Unanswered
from gclr.methods.sweeps.plan import SEEDS_DONE
from gclr.methods.sweeps.trial import TrialRecord, cross_fitted
from gclr.pipeline.base_run import BaseRun, Labels
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.cluster_summary import cluster_scores
from gclr.pipeline.label_run import LabelRun
from gclr.pipeline.label_summary import hidden_label_scores
from gclr.pipeline.learn_run import LearnRun
from gclr.pipeline.learn_summary import held_out_scores
from gclr.pipeline.starts import Starts
from gclr.pipeline.target import spend
from gclr.pipeline.trial_bench import TrialBench
from gclr.settings import ClusterSettings, LabelSettings, RunSettings
from gclr.stages.pick import beliefs_of
from gclr.stages.views import SAMPLE_NODES, ShardedViews
from gclr.views.partitions import modularity_of


def run_trial(config: dict[str, Any], host: Any) -> Iterator[dict[str, float]]:
    """`host` is a `SweepHost`, or a line to one."""
    point, seeds = host.begin_trial(config)
    bench = None
    with ScratchFolder() as scratch:
        for done, seed in enumerate(seeds, 1):
            if not host.has_record(point, seed):
                run = None
                try:
                    bench = bench or TrialBench(host, scratch)
                    run = new_run(bench, host.settings_of(point, seed), bench.starts)
                    host.keep_record(point, seed, _record(run, host))
                except Unanswered:
                    host.wait_for_answers()
                except Exception as error:
                    kind = "" if isinstance(error, GclrError) else f"{type(error).__name__}: "
                    host.keep_error(point, seed, kind + first_line(error))
                if run is not None:
                    host.count_usage(run.usage)
            yield host.means(point, seeds[:done]) | {SEEDS_DONE: done}


def new_run(bench: Any, settings: RunSettings, starts: Starts | None) -> Any:
    if isinstance(settings, ClusterSettings):
        return ClusterRun(bench, settings, starts)
    return LabelRun(bench, settings) if isinstance(settings, LabelSettings) else LearnRun(bench, settings)  # type: ignore[arg-type]


def _record(run: BaseRun[Any], host: Any) -> TrialRecord:
    if isinstance(run, ClusterRun):
        return _of_cluster(run, host)
    if isinstance(run, LabelRun):
        spend(run)
        host.count_asked(run.checked.nodes)
        labels, answers = run.decide(), run.fitted.answers
        record = _with_answers(run, labels, run.fitted, answers, _left_out(run.views, run.fitted), host)
        return replace(record, scores=_known(hidden_label_scores(run, labels) or {}), names=run.codebook.names)
    assert isinstance(run, LearnRun)
    list(run.learn())
    scores = {"validation_accuracy": run.validation_accuracy["llm" if run.model else "graph"]}
    held_out = held_out_scores(run, run.decide().counts) or {}
    host.count_asked(run.asked_nodes)
    return TrialRecord(_known(scores | {name: held_out.get(name) for name in ("llm_accuracy", "accuracy", "f1")}))


def _of_cluster(run: ClusterRun, host: Any) -> TrialRecord:
    refinement, settings = run.refinement, run.settings
    run.discover()
    while refinement.rounds.left:
        run.ask_a_round()
        run.fine_tune()
    labels, answers = run.decide(), run.grouping.answers.answered()
    if not settings.fine_tunes:
        unseen = _left_out(run.views, run.grouping.fitted)
    elif refinement.members:
        unseen = cross_fitted(refinement)
    else:
        unseen = answers.nodes, beliefs_of(run.views, refinement.by_start, answers.nodes).best
    record = _with_answers(
        run,
        labels,
        run.grouping.fitted if settings.trust is None or run.discovered else refinement.fit(None),
        answers,
        unseen,
        host,
    )
    metrics, yardstick = (
        cluster_scores(labels.counts, bool(run.table or run.discovered)),
        run.bench.viewing.views(host.yardstick()),
    )
    scores = {
        "start_accuracy": metrics["start"]["accuracy"],
        "answer_accuracy": (metrics["answers"] or {}).get("accuracy"),
    }
    sampled = array(labels.predictions.take(yardstick.sampled, "best"), "best")
    return replace(
        record, scores=_known(metrics["final"] | scores), modularity=modularity_of(sampled, yardstick.sample.blended)
    )


def _with_answers(
    run: BaseRun[Any],
    labels: Labels,
    fitted: Fitted,
    answers: Evidence,
    unseen: tuple[np.ndarray, np.ndarray],
    host: Any,
) -> TrialRecord:
    host.count_asked(fitted.evidence.asked().nodes)
    core = run.graph.first(SAMPLE_NODES)
    clusters = array(labels.predictions.take(core, "best"), "best").astype(np.int16)
    held_out, (nodes, classes), answers = clusters.copy(), unseen, answers.where(answers.nodes < len(core))
    held_out[nodes[nodes < len(core)]] = classes[nodes < len(core)]
    facts = (fitted.model.class_count, fitted.trust.weight, run.settings.query in ("adaptive", "cover", "random"))
    return TrialRecord({}, *facts, 0, None, clusters, held_out, answers.nodes, answers.labels)


def _left_out(views: ShardedViews, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """The answered nodes among the first, and the class of each as predicted without its answer."""
    rows = np.flatnonzero(fitted.answers.nodes < SAMPLE_NODES)
    blocks = [rows[block] for block in node_blocks(len(rows))] if len(rows) else []
    classes = [fitted.held_out(views.take(fitted.answers.nodes[each]), each).argmax(1) for each in blocks]
    return fitted.answers.nodes[rows], np.concatenate([rows[:0], *classes])


def _known(scores: Mapping[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if value is not None}
