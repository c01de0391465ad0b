"""The command line: parse and print."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gclr
from gclr.errors import GclrError
from gclr.report import terminal
from gclr.settings import ClusterSettings, LabelSettings, LearnSettings, parse_assignments
from gclr.storage import absolute, locate

app = typer.Typer(
    help="Turn a graph of linked documents into named, explained groups on a budget of LLM calls.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

_SHARED_OPTIONS = (
    *("k", "method", "budget", "answers", "codebook", "steps", "about", "model", "encoder", "seed"),
    *("min_confidence", "hide_labels", "config", "overwrite", "address", "cache"),
)

Text = str | None
GraphSource = Annotated[
    str, Argument(help="A folder or bucket URI with nodes.* and edges.* tables, or a built-in: scipy, cora.")
]
Run = Annotated[str, Argument(help="The folder of a finished run.")]
Seed = Annotated[int | None, Option(help="Decides every random choice.", show_default="0")]
K = Annotated[int | None, Option("-k", "--k", help="The number of clusters.", show_default="chosen")]
Method = Annotated[
    Text, Option(help="diffusion (the default), dmon, mincut, diffpool, dinknet or package.module:Class.")
]
Budget = Annotated[Text, Option(help="The most nodes to ask about: 200, or 5%.", show_default="10%")]
AnswersFile = Annotated[Text, Option(metavar="FILE", help="A table (id, label) to ask in place of the LLM.")]
About = Annotated[Text, Option(help="A sentence on what the documents are and what to group them by.")]
Model = Annotated[Text, Option(metavar="NAME|PATH|none", help="The LLM.", show_default="by hardware")]
Encoder = Annotated[Text, Option(metavar="NAME|tfidf", help="The text encoder.", show_default="all-MiniLM-L6-v2")]
Config = Annotated[Text, Option(metavar="FILE", help="A YAML file of settings. Options win over it.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting of docs/settings.md; repeatable.")
]
Out = Annotated[Text, Option(metavar="DIR", help="The output folder or bucket URI.", show_default="runs/NAME")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run in the output folder; never your own files.")]
Address = Annotated[Text, Option(metavar="RAY_ADDRESS", help="Attach to this Ray cluster, and start none here.")]
Cache = Annotated[Text, Option(metavar="DIR", help="For features and answers.", show_default="~/.cache/gclr")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the calls, tokens and memory to expect, and stop.")]
HideLabels = Annotated[bool | None, Option("--hide-labels", help="Use the label column only to score the result.")]


@app.command()
def cluster(
    graph: GraphSource,
    k: K = None,
    method: Method = None,
    budget: Budget = None,
    answers: AnswersFile = None,
    about: About = None,
    model: Model = None,
    encoder: Encoder = None,
    seed: Seed = None,
    config: Config = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
    address: Address = None,
    cache: Cache = None,
    dry_run: DryRun = False,
) -> None:
    """Group the nodes into named clusters."""
    _run("cluster", locals(), terminal.print_clusters)


@app.command()
def learn(
    graph: GraphSource,
    codebook: Annotated[Text, Option(metavar="FILE", help="Descriptions to start from.")] = None,
    steps: Annotated[int | None, Option(help="The most mini-batches to learn from.", show_default="10")] = None,
    budget: Budget = None,
    hide_labels: Annotated[bool | None, Option("--hide-labels", help="Put predictions in held-out rows too.")] = None,
    about: About = None,
    model: Model = None,
    encoder: Encoder = None,
    seed: Seed = None,
    config: Config = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
    address: Address = None,
    cache: Cache = None,
    dry_run: DryRun = False,
) -> None:
    """Learn a description of each class from the labelled nodes, and label the rest."""
    _run("learn", locals(), terminal.print_classes)


@app.command()
def label(
    graph: GraphSource,
    codebook: Annotated[Text, Option(metavar="FILE", help="The classes to choose from. Required.")] = None,
    budget: Budget = None,
    answers: AnswersFile = None,
    min_confidence: Annotated[float | None, Option(help="Leave nodes below this confidence unlabelled.")] = None,
    hide_labels: HideLabels = None,
    about: About = None,
    model: Model = None,
    encoder: Encoder = None,
    seed: Seed = None,
    config: Config = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
    address: Address = None,
    cache: Cache = None,
    dry_run: DryRun = False,
) -> None:
    """Give every node a class of a codebook, and a confidence."""
    _run("label", locals(), terminal.print_labels)


@app.command()
def explain(
    run: Run,
    node_id: Annotated[str, Argument(help="The node's id; put -- before one that starts with a dash.")],
    reason: Annotated[bool, Option("--reason", help="Also have the model write out its reasoning.")] = False,
    model: Annotated[Text, Option(metavar="NAME|PATH", help="The LLM to write it.", show_default="the run's")] = None,
    address: Address = None,
    cache: Cache = None,
) -> None:
    """Say why a node got its label."""
    progress = terminal.TerminalProgress()
    why = gclr.explain(run, node_id, reason=reason, model=model, address=address, cache=cache, progress=progress)
    terminal.say(why.laid_out(min(terminal.console.width, 120)))


@app.command()
def sweep(
    file: Annotated[str, Argument(help="A sweep file, such as tune_configs/ensemble.yaml.")],
    graph: Annotated[Text, Option(help="The graph, in place of the file's.")] = None,
    k: K = None,
    method: Method = None,
    budget: Budget = None,
    answers: AnswersFile = None,
    about: About = None,
    model: Model = None,
    encoder: Encoder = None,
    seed: Annotated[int | None, Option(help="Run this one seed, in place of the file's.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
    address: Address = None,
    cache: Cache = None,
) -> None:
    """Try many settings of `cluster` or `learn` across seeds. A setting given here is fixed for all trials."""
    out = out or f"runs/sweep-{Path(locate(file).name).stem}"
    result = gclr.sweep(file, graph, out=out, progress=terminal.TerminalProgress(), **_keywords(locals()))
    terminal.print_sweep(result.summary)
    terminal.say(f"The tables and the plot are in {out}.")
    if result.best is not None:
        terminal.say(f"To use the winner: gclr {result.summary['of']} GRAPH --config {locate(out) / 'best.yaml'}")
    result.raise_for_failures()


@app.command()
def prompt(
    run: Run,
    subject: Annotated[
        Text, Argument(help="A node's id, 'cluster N' or 'class NAME'.", show_default="the first node asked")
    ] = None,
) -> None:
    """Print exactly what the model was sent, and what it answered."""
    from gclr.workflows.prompts import sent_prompts

    for exchange in sent_prompts(run, subject):
        terminal.say(exchange)


def _run(command: str, options: dict[str, Any], show: Callable[[dict[str, Any]], None]) -> None:
    graph, keywords = options["graph"], _keywords(options)
    keywords["progress"] = terminal.TerminalProgress()
    if options["dry_run"]:
        del keywords["overwrite"]
        terminal.print_forecast(gclr.dry_run(command, graph, **keywords))
        return
    name = absolute(locate(graph)).name
    out = locate(options["out"] or Path("runs", name if command == "cluster" else f"{command}-{name}"))
    result = getattr(gclr, command)(graph, out=out, **keywords)
    terminal.say(f"The run is in {out}; open {out / 'report.html'} to look at it.")
    show(result.summary)


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The options that commands share, as keywords of a workflow. Those not given must not override --config."""
    given = {name: options[name] for name in _SHARED_OPTIONS if options.get(name) is not None}
    return parse_assignments(options["assignments"] or [], ClusterSettings, LabelSettings, LearnSettings) | given


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every terminal can show every name
    sys.path.append(str(Path.cwd()))  # for --method package.module:Class
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        status = app(sys.argv[1:] or ["--help"], standalone_mode=False)
    except (GclrError, typer.TyperException) as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        sys.exit(f"error: {terminal.printable(' '.join(message.split()))}")
    except typer.Abort:
        status = 130
    sys.exit(status)
