"""VGRL with a real model and 20 labels a class: the frozen predictor, the ablations, the graph model and a GCN."""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gcn import gcn_classes
from benchmarks.generated import SmallGraph
from benchmarks.harness import parser, print_header, print_row, workbench
from benchmarks.loading import load_graph
from gclr.llm.requests import Choose
from gclr.llm.tokens import PromptEncoder
from gclr.llm.transcript import read_transcript
from gclr.pipeline.learn_run import LearnRun
from gclr.pipeline.workbench import Workbench
from gclr.settings import LearnSettings

LABELS_PER_CLASS, TEST_NODES = 20, 300
VARIANTS: dict[str, dict[str, Any]] = {
    "Frozen predictor, names alone": {"steps": 0},
    "VGRL": {},
    "Without the optimizer": {"optimizer": False},
    "Without the summarizer": {"summarizer": False},
}


def few_labels(graph: SmallGraph, test: np.ndarray, seed: int) -> SmallGraph:
    """The graph with all other labels gone, the test rows' among them."""
    labels = np.array(graph.given_labels, object)
    others = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(graph)), test))
    kept = np.concatenate([others[labels[others] == name][:LABELS_PER_CLASS] for name in sorted(set(labels))])
    given = np.where(np.isin(np.arange(len(graph)), kept), labels, np.array(None))
    return SmallGraph(graph.ids, graph.texts, graph.adjacency, given.tolist())


def predicted(run: LearnRun, nodes: np.ndarray) -> np.ndarray:
    return run.predict(np.sort(nodes))[0].labels_of(nodes)


def cost(run: LearnRun) -> tuple[int, int, int]:
    """Calls, tokens read and tokens written, as if nothing were cached."""
    assert run.model_spec
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(run.transcript())
        encoder, history = PromptEncoder.of(run.model_spec), list(read_transcript(Path(file.name)))
    read = written = 0
    for exchange in {repr(each.request): each for each in history}.values():
        if isinstance(exchange.request, Choose):
            read += len(encoder.encode_choose(exchange.request)[0])
        else:
            read += len(encoder.encode_write(exchange.request))
            written += len(encoder.tokenizer.encode(exchange.answer or "", add_special_tokens=False))
    return len({repr(each.request) for each in history}), read, written


def learned(bench: Workbench, **chosen: Any) -> LearnRun:
    run = LearnRun(bench, LearnSettings(budget=0, **chosen))
    list(run.learn())
    return run


def with_codebook(bench: Workbench, text: str, **chosen: Any) -> LearnRun:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "codebook.yaml")).write_text(text, "utf-8")
        return learned(bench, codebook=path, steps=0, **chosen)


def main() -> None:
    options = parser(__doc__, seeds=3)
    options.add_argument("graph", help="A folder or a built-in name; every node must have a label.")
    options.add_argument("--model", help="Unset: the default for this machine.")
    options.add_argument("--ablation-seeds", type=int, default=3, help="Seeds for the run without the summarizer.")
    arguments = options.parse_args()
    graph = load_graph(arguments.graph)
    # Labels have no say in the nodes' numbers, so these are the same nodes in every seed's graph.
    test, everyone = graph.with_text(TEST_NODES), np.arange(len(graph))
    truth, rows_to_test = graph.column("label", test), graph.column("row", test)
    rows: dict[str, list[list[float]]] = defaultdict(list)

    def record(name: str, seed: int, told: np.ndarray, untold: np.ndarray | None, *costs: int) -> None:
        accuracies = [np.nan if classes is None else 100 * (classes == truth).mean() for classes in (told, untold)]
        rows[name].append([*accuracies, *(costs or (0, 0, 0))])
        print(f"seed {seed}, {name}: {np.round(accuracies, 1)}", flush=True)

    for seed in range(arguments.seeds):
        with workbench(few_labels(graph, rows_to_test, seed)) as bench:
            common = {"seed": seed, "model": arguments.model}
            for name, chosen in VARIANTS.items():
                if "summarizer" in chosen and seed >= arguments.ablation_seeds:
                    continue
                run = learned(bench, **common, **chosen)
                untold = with_codebook(bench, run.codebook.to_yaml(), neighbour_labels=False, **common)
                record(name, seed, predicted(run, test), predicted(untold, test), *cost(run))
            no_model = learned(bench, seed=seed, model="none")
            listed = with_codebook(bench, no_model.codebook.to_yaml(), **common)
            record("Typical terms alone, no steps", seed, predicted(listed, test), None, *cost(listed))
            record("Graph model", seed, no_model.graph_model.beliefs(no_model.views.take(test), 1).best, None)
            features, links = no_model.views.take(everyone).features, bench.graph.adjacency(everyone)
            record("GCN", seed, gcn_classes(features, links, no_model.split, seed)[test], None)

    print_header("", "Accuracy", "By seed", "Without neighbours' labels", "Calls", "Tokens read", "Tokens written")
    for name, by_seed in rows.items():
        told, untold_mean, *costs = np.mean(by_seed, axis=0)
        each = ", ".join(f"{row[0]:.1f}" for row in by_seed)
        without = "" if np.isnan(untold_mean) else f"{untold_mean:.1f}"
        print_row(name, f"{told:.1f}", each, without, *(f"{value:,.0f}" for value in costs))


if __name__ == "__main__":
    main()
