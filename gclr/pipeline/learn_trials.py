"""The trials of a sweep over `learn`. They are nothing but model calls, so they take turns at the shared engines."""

import json
from collections.abc import Mapping
from typing import Any

from gclr.errors import GclrError
from gclr.io.storage import Location, write_whole
from gclr.llm.requests import Unanswered
from gclr.methods.sweeps.ranking import Scores, TrialKey
from gclr.pipeline.learn_run import LearnRun
from gclr.pipeline.learn_summary import held_out_scores
from gclr.pipeline.workbench import Workbench
from gclr.run.folder import json_bytes
from gclr.settings import LearnSettings, parse


class LearnTrials:
    def __init__(self, bench: Workbench, chosen: Mapping[TrialKey, dict[str, Any]], rank_by: str) -> None:
        settings = {key: parse(LearnSettings, values) for key, values in chosen.items()}
        self._bench, self.runs = bench, {key: LearnRun(bench, each) for key, each in settings.items()}
        if rank_by != "validation_accuracy" and not all(len(run.split.held_out) for run in self.runs.values()):
            raise GclrError(f"Ranking by {rank_by} needs held-out labels; mark some rows as test in a `split` column.")

    def run(self, paths: Mapping[TrialKey, Location]) -> dict[TrialKey, str]:
        """Leave each trial's record at its path, and return the errors of those that failed."""
        errors, is_waiting = {}, False
        for number, (key, path) in enumerate(paths.items(), 1):
            try:
                with self._bench.progress.stage(f"trial {number} of {len(paths)}"):
                    record = _scores(self.runs[key])
            except GclrError as error:
                errors[key] = str(error)
            except Unanswered:
                is_waiting = True
            else:
                write_whole(path, json_bytes(record))
            for model in self.runs[key].models:
                model.history.clear()
        if is_waiting:
            raise Unanswered
        return errors

    def scores(self, paths: Mapping[TrialKey, Location]) -> tuple[Scores, set[TrialKey]]:
        """The finished trials' scores. None collapses: a predictor with one answer for all just validates badly."""
        return {key: json.loads(path.read_bytes()) for key, path in paths.items()}, set()


def _scores(run: LearnRun) -> dict[str, float]:
    list(run.learn())
    labelling = run.label()
    held_out = held_out_scores(run, labelling) or {}
    scores = {
        "validation_accuracy": labelling.validation_accuracy["llm" if run.model else "graph"],
        **{name: held_out.get(name) for name in ("llm_accuracy", "accuracy", "f1")},
    }
    return {name: value for name, value in scores.items() if value is not None}
