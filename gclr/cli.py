"""The command line: parse and print."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gclr
from gclr.errors import GclrError
from gclr.report import terminal
from gclr.settings import parse_assignments

app = typer.Typer(
    help="Turn a graph of linked documents into named, explained groups on a budget of LLM calls.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

Text = str | None
Out = Annotated[Path | None, Option(metavar="DIR", help="The output folder.", show_default="runs/NAME")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run in the output folder; never your own files.")]
Address = Annotated[Text, Option(metavar="RAY_ADDRESS", help="Attach to this Ray cluster, and start none here.")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="For features and answers.", show_default="~/.cache/gclr")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting of docs/settings.md; repeatable.")
]


@app.command()
def cluster(
    graph: Annotated[str, Argument(help="A folder with nodes.* and edges.* tables, or a built-in: scipy, cora.")],
    k: Annotated[int | None, Option("-k", "--k", help="The number of clusters.", show_default="chosen")] = None,
    method: Annotated[Text, Option(help="diffusion, dmon, mincut, diffpool, dinknet or package.module:Class.")] = None,
    budget: Annotated[Text, Option(help="The most nodes to ask about: 200, or 5%.", show_default="10%")] = None,
    answers: Annotated[Path | None, Option(metavar="FILE", help="A table (id, label) to ask, not the LLM.")] = None,
    about: Annotated[Text, Option(help="A sentence on what the documents are and what to group them by.")] = None,
    model: Annotated[Text, Option(metavar="NAME|PATH|none", help="The LLM.", show_default="by hardware")] = None,
    encoder: Annotated[Text, Option(metavar="NAME|tfidf", help="The text encoder.", show_default="MiniLM")] = None,
    seed: Annotated[int | None, Option(help="Decides every random choice.", show_default="0")] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings. Options win over it.")] = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
    address: Address = None,
    cache: Cache = None,
) -> None:
    """Group the nodes into named clusters."""
    options: dict[str, Any] = {"k": k, "method": method, "budget": budget, "answers": answers, "about": about}
    options |= {"model": model, "encoder": encoder, "seed": seed}
    settings = parse_assignments(assignments or []) | {
        name: value for name, value in options.items() if value is not None
    }
    out = out or Path("runs", Path(graph).resolve().name)
    result = gclr.cluster(
        graph,
        out=out,
        overwrite=overwrite,
        config=config,
        address=address,
        cache=cache,
        progress=terminal.TerminalProgress(),
        **settings,
    )
    terminal.say(f"The run is in {out}; open {out / 'report.html'} to look at it.")
    terminal.print_clusters(result.summary)


@app.command()
def prompt(
    run: Annotated[Path, Argument(help="The folder of a finished run.")],
    subject: Annotated[Text, Argument(help="A node's id, or 'cluster N'.", show_default="the first node asked")] = None,
) -> None:
    """Print exactly what the model was sent, and what it answered."""
    from gclr.workflows.prompts import sent_prompts

    for exchange in sent_prompts(run, subject):
        terminal.say(exchange)


def main() -> None:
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
