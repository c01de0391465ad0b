"""The commands that make a run."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gclr
from gclr.cli.options import RUNNING, AnswersFile, DryRun, GraphSource, K, Method, Run, Target, Text, keywords, takes
from gclr.errors import GclrError
from gclr.report import terminal
from gclr.settings.locations import absolute, locate

app = typer.Typer()
HideLabels = Annotated[bool | None, Option("--hide-labels", help="Use the label column only to score.")]
_ENDINGS = re.compile(r"\.[a-z]\w*(\.gz|\.zst)?$", re.IGNORECASE)


@app.command()
@takes(RUNNING)
def cluster(
    graph: GraphSource = None,
    k: K = None,
    levels: Annotated[
        int | None, Option(help="2 puts specific clusters inside broad groups.", show_default="1")
    ] = None,
    method: Method = None,
    answers: AnswersFile = None,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Group the nodes into named clusters."""
    _run(
        "cluster",
        keywords(graph, options, k=k, levels=levels, method=method, answers=answers),
        dry_run,
        terminal.print_clusters,
    )


@app.command()
@takes(RUNNING)
def learn(
    graph: GraphSource = None,
    codebook: Annotated[Text, Option(metavar="FILE", help="Descriptions to start from.")] = None,
    steps: Annotated[int | None, Option(help="The most mini-batches to learn from.", show_default="10")] = None,
    hide_labels: Annotated[bool | None, Option("--hide-labels", help="Put predictions in held-out rows too.")] = None,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Learn a description of each class from the labelled nodes, and label the rest."""
    chosen = keywords(graph, options, codebook=codebook, steps=steps, hide_labels=hide_labels)
    _run("learn", chosen, dry_run, terminal.print_classes)


@app.command()
@takes(RUNNING)
def label(
    graph: GraphSource = None,
    codebook: Annotated[Text, Option(metavar="FILE", help="The classes to choose from. Required.")] = None,
    answers: AnswersFile = None,
    target: Target = None,
    other: Annotated[Text, Option(metavar="NAME", help="Add a class for what fits nowhere.")] = None,
    multi_label: Annotated[bool | None, Option("--multi-label", help="Let a node have several labels.")] = None,
    min_confidence: Annotated[float | None, Option(help="Leave nodes below this confidence unlabelled.")] = None,
    hide_labels: HideLabels = None,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Give every node a class of a codebook, and a confidence."""
    own = {"codebook": codebook, "answers": answers, "min_confidence": min_confidence, "hide_labels": hide_labels}
    chosen = keywords(graph, options, target=target, other=other, multi_label=multi_label, **own)
    _run("label", chosen, dry_run, terminal.print_labels)


@app.command()
@takes({name: kind for name, kind in RUNNING.items() if name not in ("encoder", "input_price", "output_price")})
def update(
    run: Run,
    graph: GraphSource = None,
    answers: AnswersFile = None,
    target: Target = None,
    hide_labels: HideLabels = None,
    **options: Any,
) -> None:
    """Make a new run of a finished one and further documents. Its labels stay, and new topics become classes."""
    chosen = keywords(graph, options, answers=answers, target=target, hide_labels=hide_labels)
    if chosen["graph"] is None or "out" not in chosen:
        raise GclrError("Name the documents and the new run's folder: gclr update RUN GRAPH --out DIR.")
    _show(gclr.update(run, **chosen), terminal.print_labels)


@app.command()
@takes(RUNNING)
def sweep(
    file: Annotated[str, Argument(help="A sweep file, such as tune_configs/ensemble.yaml.")],
    graph: Annotated[Text, Option(help="The graph, in place of the file's.")] = None,
    k: K = None,
    method: Method = None,
    answers: AnswersFile = None,
    codebook: Annotated[Text, Option(metavar="FILE", help="For a sweep of `label` or `learn`.")] = None,
    **options: Any,
) -> None:
    """Try many settings of `cluster`, `label` or `learn` across seeds. A setting given here is fixed for all trials."""
    chosen = keywords(graph, options, k=k, method=method, answers=answers, codebook=codebook)
    chosen.setdefault("out", f"runs/sweep-{Path(locate(file).name).stem}")
    result = gclr.sweep(file, **chosen)
    terminal.print_sweep(result.summary)
    terminal.say(
        f"The tables and the plot are in {result.folder}; open {result.folder / 'report.html'} to look at them."
    )
    if result.best is not None:
        terminal.say(f"To use the winner: gclr {result.summary['of']} GRAPH --config {result.folder / 'best.yaml'}")
    result.raise_for_failures()


def _run(command: str, chosen: dict[str, Any], dry_run: bool, show: Callable[[Any], None]) -> None:
    if chosen["graph"] is None:
        raise GclrError(f"Name a graph: gclr {command} GRAPH, or --nodes FILE.")
    source = absolute(locate(chosen["graph"]))
    name = source.name if source.is_dir() else _ENDINGS.sub("", source.name).replace("*", "").strip("-_.") or "graph"
    out = chosen.pop("out", None) or Path("runs", name if command == "cluster" else f"{command}-{name}")
    overwrite = chosen.pop("overwrite", False)
    if dry_run:
        terminal.print_forecast(gclr.dry_run(command, **chosen))
        return
    _show(getattr(gclr, command)(out=out, overwrite=overwrite, **chosen), show)


def _show(result: Any, show: Callable[[Any], None]) -> None:
    terminal.say(f"The run is in {result.folder}; open {result.folder / 'report.html'} to look at it.")
    from gclr.run.summary import Summary

    show(Summary.model_validate(result.summary))
