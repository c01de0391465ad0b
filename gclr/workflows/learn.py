"""`gclr learn`: learn a codebook step by step, then label every node."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gclr.errors import GclrError
from gclr.graph.readers import load_graph
from gclr.progress import Progress
from gclr.report.learn_wording import step_line
from gclr.runs import RunFolder
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import LearnSettings, load_settings
from gclr.store import Store, content_key
from gclr.workflows.engines import cache_folder
from gclr.workflows.learn_output import FILES, collect
from gclr.workflows.learn_run import LearnRun
from gclr.workflows.result import Result, reuse
from gclr.workflows.workbench import Workbench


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
    """Learn a description of each class from the labelled nodes, and label the others.

    `graph` and the named keywords are as for `gclr.cluster`. Other keywords are settings, such as `steps=20` or
    `codebook="prior.yaml"`. Nothing is written unless `out` is given.
    """
    chosen, progress = load_settings(LearnSettings, config, settings), progress or Progress()
    loaded = load_graph(graph, edges, cache=cache_folder(cache))
    with RayCluster(address) as ray_cluster, Workbench(loaded, ray_cluster, cache_folder(cache), progress) as bench:
        run, folder = LearnRun(bench, chosen), None
        if out is not None:
            ray_cluster.check_output(Path(out))
            if chosen.codebook == Path(out, "codebook.yaml").expanduser().resolve():
                raise GclrError("The learned codebook would replace the one that it starts from; choose another --out.")
            folder = RunFolder(Path(out).expanduser(), content_key(loaded.digest(), run.fingerprint), FILES, overwrite)
        with folder.claimed() if folder else nullcontext():
            progress.note(loaded.describe())
            if folder and (finished := reuse(folder, progress)):
                return finished
            for note in _introduction(run):
                progress.note(note)
            if folder and folder.is_same_run:
                progress.note("Resuming: the steps that were finished are replayed without the model.")
            with progress.stage("learn the codebook"):
                for step in run.learn(Store(folder.begin() / "journal.sqlite") if folder else None):
                    progress.note(step_line(vars(step)))
            return collect(run, run.label(), folder)


def _introduction(run: LearnRun) -> list[str]:
    split, prior = run.split, run.prior
    held_out = f", and {len(split.held_out):,} held out to score with" if len(split.held_out) else ""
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
    if run.model_spec is None:
        return [*notes, "Plan: no model calls."]
    models = " and ".join(dict.fromkeys(spec.name for spec in (run.model_spec, run.optimizer_spec) if spec))
    work = f"learn up to step {run.step_limit}, then ask about {run.budget:,} nodes"
    return [*notes, f"Plan for {models}: {work}; at most {run.most_calls:,} calls."]
