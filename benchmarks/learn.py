"""VGRL with a real model and 20 labels a class: the frozen predictor, the ablations, the graph model and a GCN."""

import dataclasses
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gcn import gcn_classes
from benchmarks.harness import parser, print_header, print_row, workbench
from gclr.io.graph import Graph
from gclr.io.readers.graphs import load_graph
from gclr.llm.requests import Choose
from gclr.llm.tokens import PromptEncoder
from gclr.pipeline.engines import cache_folder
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


def few_labels(graph: Graph, test: np.ndarray, seed: int) -> Graph:
    """The graph with all other labels gone, the test nodes' among them."""
    labels = np.array(graph.given_labels, object)
    others = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(graph)), test))
    kept = np.concatenate([others[labels[others] == name][:LABELS_PER_CLASS] for name in sorted(set(labels))])
    given = np.where(np.isin(np.arange(len(graph)), kept), labels, np.array(None))
    return dataclasses.replace(graph, given_labels=given.tolist(), given_splits=None)


def cost(run: LearnRun) -> tuple[int, int, int]:
    """Calls, tokens read and tokens written, as if nothing were cached."""
    assert run.model and run.model_spec
    encoder, history = PromptEncoder.of(run.model_spec), run.model.history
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
    graph = load_graph(arguments.graph, cache=cache_folder(None))
    test = np.sort(np.random.default_rng(12345).permutation(graph.nodes_with_text())[:TEST_NODES])
    truth = np.unique(np.array(graph.given_labels), return_inverse=True)[1][test]
    rows: dict[str, list[list[float]]] = defaultdict(list)

    def record(name: str, seed: int, told: np.ndarray, untold: np.ndarray | None, *costs: int) -> None:
        accuracies = [np.nan if classes is None else 100 * (classes == truth).mean() for classes in (told, untold)]
        rows[name].append([*accuracies, *(costs or (0, 0, 0))])
        print(f"seed {seed}, {name}: {np.round(accuracies, 1)}", flush=True)

    with workbench(graph) as bench:
        for seed in range(arguments.seeds):
            bench.graph, common = few_labels(graph, test, seed), {"seed": seed, "model": arguments.model}
            for name, chosen in VARIANTS.items():
                if "summarizer" in chosen and seed >= arguments.ablation_seeds:
                    continue
                run = learned(bench, **common, **chosen)
                untold = with_codebook(bench, run.codebook.to_yaml(), neighbour_labels=False, **common)
                record(name, seed, run.predict(test).classes, untold.predict(test).classes, *cost(run))
            no_model = learned(bench, seed=seed, model="none")
            listed = with_codebook(bench, no_model.codebook.to_yaml(), **common)
            record("Typical terms alone, no steps", seed, listed.predict(test).classes, None, *cost(listed))
            record("Graph model", seed, no_model.label().by_graph.argmax(1)[test], None)
            features = bench.views(no_model.settings).features
            record("GCN", seed, gcn_classes(features, graph.adjacency, no_model.split, seed)[test], None)

    print_header("", "Accuracy", "By seed", "Without neighbours' labels", "Calls", "Tokens read", "Tokens written")
    for name, by_seed in rows.items():
        told, untold_mean, *costs = np.mean(by_seed, axis=0)
        each = ", ".join(f"{row[0]:.1f}" for row in by_seed)
        without = "" if np.isnan(untold_mean) else f"{untold_mean:.1f}"
        print_row(name, f"{told:.1f}", each, without, *(f"{value:,.0f}" for value in costs))


if __name__ == "__main__":
    main()
