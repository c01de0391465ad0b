"""The options that commands share. A command takes a group of them as `**options`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from gclr.errors import GclrError
from gclr.report import terminal
from gclr.settings import ClusterSettings, LabelSettings, LearnSettings, parse_assignments

Text = str | None
GraphSource = Annotated[
    Text,
    Argument(help="A folder or URI with nodes.* and edges.* or with documents; one table; GraphML; scipy or cora."),
]
Run = Annotated[str, Argument(help="The folder of a finished run.")]
K = Annotated[int | None, Option("-k", "--k", help="The number of clusters.", show_default="chosen")]
Method = Annotated[
    Text, Option(help="discovery (the default), diffusion, dmon, mincut, diffpool, dinknet or package.module:Class.")
]
AnswersFile = Annotated[Text, Option(metavar="FILE", help="A table (id, label) to ask in place of the LLM.")]
Target = Annotated[
    float | None,
    Option(help="Ask until this share of the labels, such as 0.95, is proven to equal the model's answers."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Print the calls, tokens and memory to expect, and stop.")]
Endpoint = Annotated[
    Text, Option(metavar="URL", help="Send the prompts to this OpenAI-compatible server; needs --model.")
]
Batch = Annotated[
    Text, Option(metavar="DIR", help="Write the prompts there as batch files, and read the results; needs --model.")
]


def _file_option(help_text: str, metavar: str = "NAME", default: str | bool = False) -> Any:
    return Annotated[Text, Option(metavar=metavar, help=help_text, show_default=default, rich_help_panel="Your files")]


FILES = {
    "nodes": _file_option("The nodes table, in place of GRAPH; * matches many files.", "FILE"),
    "edges": _file_option("The edges table.", "FILE"),
    "id_column": _file_option("The nodes' ids.", default="id, or row numbers"),
    "text_columns": _file_option("One or more: title,abstract.", "NAMES", "text"),
    "label_column": _file_option("Known classes, or none.", default="label"),
    "links_column": _file_option("Each node's list of linked ids, or none.", default="links"),
    "source_column": _file_option("One end of an edge.", default="src or source"),
    "target_column": _file_option("Its other end.", default="dst or target"),
    "weight_column": _file_option("Its strength, or none.", default="weight"),
    "encoding": _file_option("Of CSV files and documents, such as cp1252.", default="detected"),
}
MACHINES = {
    "address": Annotated[Text, Option(metavar="RAY_ADDRESS", help="Attach to this Ray cluster, and start none here.")],
    "cache": Annotated[Text, Option(metavar="DIR", help="For features and answers.", show_default="~/.cache/gclr")],
}
RUNNING = {
    "budget": Annotated[
        Text, Option(help="The most nodes to ask about: 200, or 5%.", show_default="10%; all with --target")
    ],
    "about": Annotated[Text, Option(help="A sentence on what the documents are and what to group them by.")],
    "language": Annotated[Text, Option(help="Of the names and descriptions that the model writes, such as German.")],
    "model": Annotated[Text, Option(metavar="NAME|PATH|none", help="The LLM.", show_default="by hardware")],
    "endpoint": Endpoint,
    "batch": Batch,
    "encoder": Annotated[Text, Option(metavar="NAME|tfidf", help="The text encoder.", show_default="by language")],
    "by": Annotated[Text, Option(metavar="COLUMN", help="Chart the classes over it.", show_default="date or time")],
    "input_price": Annotated[float | None, Option(help="For --dry-run: the price of a million tokens read.")],
    "output_price": Annotated[float | None, Option(help="And of a million tokens written.")],
    "seed": Annotated[int | None, Option(help="Decides every random choice.", show_default="0")],
    "config": Annotated[Text, Option(metavar="FILE", help="A YAML file of settings. Options win over it.")],
    "set": Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Any setting of docs/settings.md; repeatable.")
    ],
    "out": Annotated[Text, Option(metavar="DIR", help="The output folder or bucket URI.", show_default="in runs/")],
    "overwrite": Annotated[bool | None, Option("--overwrite", help="Replace the run there; never your own files.")],
    **MACHINES,
    **FILES,
}


def takes(group: dict[str, Any]) -> Callable[[Any], Any]:
    """Show Typer these options in place of the command's `**options`."""

    def decorate(command: Any) -> Any:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in group.items()
        ]
        command.__signature__ = inspect.Signature([*own, *shared])
        command.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
        return command

    return decorate


def keywords(graph: str | None, options: dict[str, Any], **own: Any) -> dict[str, Any]:
    """For a workflow. Options that were not given must not override --config."""
    given = {name: value for name, value in (options | own).items() if value is not None}
    if graph is not None and "nodes" in given:
        raise GclrError("Give GRAPH or --nodes, not both.")
    settings = parse_assignments(given.pop("set", []), ClusterSettings, LabelSettings, LearnSettings)
    graph = given.pop("nodes", graph)
    return settings | given | {"graph": graph, "progress": terminal.TerminalProgress()}
