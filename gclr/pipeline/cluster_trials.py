"""The trials of a sweep over `cluster`, advanced together round by round."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gclr.errors import GclrError
from gclr.io.storage import Location
from gclr.llm.requests import Unanswered
from gclr.methods.sweeps.ranking import Scores, TrialKey, is_collapsed, trial_scores
from gclr.methods.sweeps.trial import TrialRecord, tune_members
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.workbench import Workbench
from gclr.runtime.trials import Outcome
from gclr.settings import ClusterSettings, parse


class ClusterTrials:
    def __init__(self, bench: Workbench, chosen: Mapping[TrialKey, dict[str, Any]], rank_by: str) -> None:
        settings = {key: parse(ClusterSettings, values) for key, values in chosen.items()}
        if rank_by in ("conductance", "modularity") and not bench.graph.adjacency.nnz:
            raise GclrError(f"Ranking by {rank_by} needs links, and the graph has none.")
        if rank_by not in ("label_free", "conductance", "modularity") and bench.graph.given_labels is None:
            raise GclrError(f"Ranking by {rank_by} needs a label column, and the graph has none.")
        self._bench, self.runs = bench, {key: ClusterRun(bench, each) for key, each in settings.items()}

    def run(self, paths: Mapping[TrialKey, Location]) -> dict[TrialKey, str]:
        """Leave each trial's record at its path, and return the errors of those that failed.

        Questions go out from here, through the shared engines and cache; fine-tuning runs as Tune trials.
        """
        bench, active = self._bench, {key: self.runs[key] for key in paths}
        errors: dict[TrialKey, str] = {}
        tuning: list[TrialKey] = []
        waiting: list[ClusterRun] = []

        def end_round(key: TrialKey, weights: list[Any], cross_fitted: np.ndarray | None) -> None:
            run = active[key]
            run.refinement.learn(weights)
            if run.rounds_left == 0:
                TrialRecord.of(bench.graph, run.refinement, cross_fitted).save(paths[key])
                active.pop(key).forget()

        def fail(key: TrialKey, error: str) -> None:
            errors[key] = error
            del active[key]

        def receive(index: int, outcome: Outcome[Any]) -> None:
            if outcome.result is None:
                fail(tuning[index], str(outcome.error))
            else:
                end_round(tuning[index], *outcome.result)

        bench.train_starts([run.settings for run in active.values()])
        while active:
            tuning.clear()
            for key, run in list(active.items()):
                try:
                    if run.rounds_left:
                        run.ask()
                    if run.refinement.members:
                        tuning.append(key)
                    else:
                        end_round(key, [], None)
                except GclrError as error:
                    fail(key, str(error))
                except Unanswered:
                    waiting.append(active.pop(key))
            batch = [active[key] for key in tuning]
            jobs = [(*run.refinement.course(), run.refinement.members, not run.rounds_left) for run in batch]
            with bench.progress.stage("run the trials"):
                bench.trainer.trials(tune_members, jobs, [run.settings for run in batch], on_outcome=receive)
        if waiting:
            raise Unanswered
        return errors

    def scores(self, paths: Mapping[TrialKey, Location]) -> tuple[Scores, set[TrialKey]]:
        """The finished trials' scores, and which of them collapsed."""
        records = {key: TrialRecord.load(path) for key, path in paths.items()}
        # The links are weighed as measured, so that no trial is judged on a graph of its own choosing.
        yardstick = self._bench.views(next(iter(self.runs.values())).settings.model_copy(update={"link_weight": None}))
        return trial_scores(records, yardstick.blended), {key for key in records if is_collapsed(records[key])}
