"""`gclr learn`: learn a codebook step by step, then label every node."""

from functools import partial
from pathlib import Path
from typing import Any

from gclr.io.progress import Progress
from gclr.pipeline.base_run import Finished
from gclr.pipeline.learn_run import LearnRun
from gclr.pipeline.learn_summary import finish
from gclr.pipeline.out import check_codebook_is_elsewhere, run_once
from gclr.pipeline.workbench import open_workbench
from gclr.report.learn_wording import step_line
from gclr.run.result import Result
from gclr.settings import LearnSettings, load_settings


def learn(
    graph: Any,
    edges: Any = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    config: str | Path | None = None,
    address: str | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Result:
    """Learn a description of each class from the documents that have a `label`, and label the others.

    A model rewrites the descriptions for up to `steps` steps, from those in `codebook` if one is given. They end up in
    the result's `codebook`, which `gclr.label` can apply to other documents. The other arguments are as for
    `gclr.cluster`.
    """
    chosen = load_settings(LearnSettings, config, settings)
    check_codebook_is_elsewhere(chosen.codebook, out)
    with open_workbench(graph, edges, chosen, address, cache, progress, out) as bench:
        run = LearnRun(bench, chosen)
        return run_once(run, out, overwrite, partial(compute, run))


def compute(run: LearnRun) -> Finished:
    for note in _introduction(run):
        run.progress.note(note)
    with run.progress.stage("learn the codebook"):
        for step in run.learn():
            run.progress.note(step_line(vars(step)))
    return finish(run, run.decide())


def _introduction(run: LearnRun) -> list[str]:
    split, prior = run.split, run.prior
    held_out = f", and {split.held_out:,} held out to score with" if split.held_out else ""
    counts = f"{len(split.fit):,} labels to fit, {len(split.validation):,} to validate"
    notes = [f"{len(split.names)} classes; {counts}{held_out}."]
    notes += [
        f"The codebook has no {name!r}; it starts from {entry!r}, whose wording is most like it."
        for name, entry in prior.matched_by_wording.items()
    ]
    if prior.unused:
        notes.append(f"No label matches these entries of the codebook: {', '.join(prior.unused)}.")
    if extra := prior.codebook.names[len(split.names) :]:
        notes.append(f"These classes have no example, so only the predictor can give them: {', '.join(extra)}.")
    if run.is_resumed:
        notes.append("Resuming: the steps that were finished are replayed from their answers.")
    if run.model_spec is None:
        return [*notes, "Plan: no model calls."]
    models = " and ".join(dict.fromkeys(spec.name for spec in (run.model_spec, run.optimizer_spec) if spec))
    work = f"learn up to step {run.step_limit}, then ask about {run.budget:,} nodes"
    return [*notes, f"Plan for {models}: {work}; at most {run.most_calls:,} calls."]
