"""The commands that work on a finished run."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import gclr
from gclr.cli.options import FILES, MACHINES, Batch, Endpoint, GraphSource, Run, Text, keywords, takes
from gclr.errors import GclrError
from gclr.report import terminal

app = typer.Typer()
_PANEL = "On a finished run"
ClassName = Annotated[str, Argument(help="A class's name, or a cluster's number.")]
ReplaceFile = Annotated[bool, Option("--overwrite", help="Replace that file, if it is there.")]


@app.command(rich_help_panel=_PANEL)
@takes(MACHINES)
def explain(
    run: Run,
    node_id: Annotated[str, Argument(help="The node's id; put -- before one that starts with a dash.")],
    reason: Annotated[bool, Option("--reason", help="Also have the model write out its reasoning.")] = False,
    model: Annotated[Text, Option(metavar="NAME|PATH", help="The LLM to write it.", show_default="the run's")] = None,
    endpoint: Endpoint = None,
    batch: Batch = None,
    **options: Any,
) -> None:
    """Say why a node got its label."""
    options |= {"model": model, "endpoint": endpoint, "batch": batch, "progress": terminal.TerminalProgress()}
    why = gclr.explain(run, node_id, reason=reason, **options)
    terminal.say(why.laid_out(min(terminal.console.width, 120)))


@app.command(rich_help_panel=_PANEL)
def prompt(
    run: Run,
    subject: Annotated[
        Text, Argument(help="A node's id, 'cluster N' or 'class NAME'.", show_default="the first node asked")
    ] = None,
) -> None:
    """Print exactly what the model was sent, and what it answered."""
    from gclr.commands.prompts import sent_prompts

    for exchange in sent_prompts(run, subject):
        terminal.say(exchange)


@app.command(rich_help_panel=_PANEL)
def rename(
    run: Run,
    name: ClassName,
    new_name: str,
    description: Annotated[Text, Option(help="A new description too.")] = None,
) -> None:
    """Give a class another name."""
    _show(gclr.rename(run, name, new_name, description=description, progress=terminal.TerminalProgress()))


@app.command(rich_help_panel=_PANEL)
def merge(
    run: Run,
    names: Annotated[list[str], Argument(help="Two or more classes; the others join the first.")],
    name: Annotated[Text, Option(help="Of the merged class.", show_default="the first's")] = None,
) -> None:
    """Make one class of several."""
    _show(gclr.merge(run, names, name=name, progress=terminal.TerminalProgress()))


@app.command(rich_help_panel=_PANEL)
def split(run: Run, name: ClassName, into: Annotated[int, Option(help="The number of parts.")] = 2) -> None:
    """Make several classes of one."""
    _show(gclr.split(run, name, into=into, progress=terminal.TerminalProgress()))


@app.command(rich_help_panel=_PANEL)
def review(
    run: Run,
    out: Annotated[str, Option(metavar="FILE", help="The .csv or .xlsx file to write.")] = "review.csv",
    count: Annotated[int, Option(help="How many documents.")] = 50,
    audit: Annotated[bool, Option("--audit", help="Draw a random sample, to measure the accuracy with.")] = False,
    seed: Annotated[int, Option(help="Decides the sample.")] = 0,
    overwrite: ReplaceFile = False,
) -> None:
    """Write a sheet for a person to label: the documents that will teach most, or an audit."""
    chosen: dict[str, Any] = {"count": count, "audit": audit, "seed": seed, "out": out, "overwrite": overwrite}
    rows = gclr.review(run, progress=terminal.TerminalProgress(), **chosen)
    terminal.say(f"Wrote {len(rows):,} documents to {out}. Fill in its label column, then: gclr correct {run} {out}")


@app.command(rich_help_panel=_PANEL)
@takes({"encoding": FILES["encoding"]})
def correct(
    run: Run,
    answers: Annotated[str, Argument(help="The file of `review`, or any table (id, label).")],
    only_these: Annotated[bool, Option("--only-these", help="Change no other label.")] = False,
    new_classes: Annotated[bool, Option("--new-classes", help="Make a class of a label that is none yet.")] = False,
    **options: Any,
) -> None:
    """Take a person's labels as certain, and learn from them; of an audit, report the accuracy."""
    options |= {"only_these": only_these, "new_classes": new_classes, "progress": terminal.TerminalProgress()}
    _show(gclr.correct(run, answers, **options))


@app.command(rich_help_panel=_PANEL)
@takes({name: FILES[name] for name in ("nodes", "id_column", "text_columns", "encoding")})
def export(
    run: Run,
    graph: GraphSource = None,
    out: Annotated[str, Option(metavar="FILE", help="A .csv, .xlsx or .parquet file to write.")] = "labelled.csv",
    overwrite: ReplaceFile = False,
    **options: Any,
) -> None:
    """Write your own table, with the labels beside its columns."""
    chosen = keywords(graph, options)
    if chosen["graph"] is None:
        raise GclrError("Name your table: gclr export RUN GRAPH --out FILE.")
    gclr.export(run, out=out, overwrite=overwrite, **chosen)
    terminal.say(f"Your table, with its labels, is in {out}.")


@app.command(rich_help_panel=_PANEL)
@takes(MACHINES | FILES)
def assign(
    run: Run,
    graph: GraphSource = None,
    out: Annotated[str, Option(metavar="FILE", help="A .parquet, .csv or .xlsx file to write.")] = "assigned.parquet",
    overwrite: ReplaceFile = False,
    **options: Any,
) -> None:
    """Give new documents the run's classes, with no LLM."""
    chosen = keywords(graph, options)
    if chosen["graph"] is None:
        raise GclrError("Name the new documents: gclr assign RUN GRAPH, or --nodes FILE.")
    from gclr.commands.assign import assign_to_file

    sizes = assign_to_file(run, out=out, overwrite=overwrite, **chosen)
    terminal.say(f"The labels are in {out}.")
    terminal.print_sizes(sizes)


def _show(result: Any) -> None:
    terminal.say(f"{result.summary['corrections'][-1]} The files in {result.folder} are up to date.")
    from gclr.run.summary import Summary

    terminal.print_correction(Summary.model_validate(result.summary))
