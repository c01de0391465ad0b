"""Each part that runs on CUDA, beside the same part on the CPU: their seconds, and how far their results agree."""

import argparse
import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.metrics import adjusted_rand_score

from benchmarks.generated import SmallGraph, planted_graph
from benchmarks.harness import print_header, print_row
from benchmarks.loading import load_graph, views_of
from gclr.clustering.gnn.registry import network_class
from gclr.evidence.model import fit
from gclr.evidence.prior import EvenPrior
from gclr.evidence.table import Evidence
from gclr.llm.backends import load_backend
from gclr.llm.encoder import LocalEncoder
from gclr.llm.encoder_spec import ENGLISH_ENCODER, resolve_encoder
from gclr.llm.prompt import Document, Prompt
from gclr.llm.requests import Choose
from gclr.llm.spec import resolve_spec
from gclr.methods.gclr.diffusion_start import DiffusionStart
from gclr.methods.gclr.ensemble import Member
from gclr.methods.gclr.finetune import fine_tune
from gclr.methods.gclr.gnn_start import GnnStart
from gclr.methods.gclr.start import Lesson, Start
from gclr.settings import BUILT_IN_METHODS, ClusterSettings, ModelSettings
from gclr.views.hardware import cpu_only, uses_cuda
from gclr.views.kmeans import kmeans
from gclr.views.linalg import row_sample, unit_rows
from gclr.views.views import GraphViews

_CLASSES, _ANSWERS, _PROMPTS = 10, 1000, 256


@dataclass(frozen=True)
class Part:
    name: str
    run: Callable[[], Any]
    agreement: Callable[[Any, Any], float]  # of the CPU's result and CUDA's; 1 if they are as good as the same

    def compare(self) -> tuple[float, float, float]:
        """The CPU's seconds, CUDA's, and the agreement."""
        started = time.perf_counter()
        with cpu_only():
            on_cpu = self.run()
        between = time.perf_counter()
        on_cuda = self.run()
        return between - started, time.perf_counter() - between, self.agreement(on_cpu, on_cuda)


def graph_parts(graph: SmallGraph, views: GraphViews, epochs: int) -> Iterator[Part]:
    classes = np.unique(np.array(graph.given_labels), return_inverse=True)[1]
    count, asked = int(classes.max()) + 1, row_sample(len(graph), _ANSWERS)

    def start_clusters() -> np.ndarray:
        start = DiffusionStart.fit(views, count, seed=0)
        return start.beliefs(views, start.weights).best

    def tuned(start: Start) -> np.ndarray:
        answers = Evidence.of(asked, classes[asked])
        return start.beliefs(views, fine_tune(views, Lesson(start, answers, 0), Member(0.9, 0.1, 0, 0, 0))).best

    def learned() -> np.ndarray:
        return fit(views, EvenPrior(count), Evidence.of(asked, classes[asked]), count).model.beliefs(views, 1).best

    def trained(method: str) -> np.ndarray:
        start = GnnStart(network_class(method), count, ClusterSettings().batch_nodes)
        return tuned(replace(start, weights=start.train(views, epochs, seed=0)))

    def as_good(on_cpu: np.ndarray, on_cuda: np.ndarray) -> float:
        """The devices draw different random numbers, so two trainings are compared by their ARI with the classes."""
        return min(1.0, adjusted_rand_score(classes, on_cuda) / adjusted_rand_score(classes, on_cpu))

    yield Part("k-means", lambda: kmeans(views.coarse(count), count, seed=0)[1], adjusted_rand_score)
    yield Part("The default start, from the views", start_clusters, as_good)
    yield Part("The evidence model, fitted and applied", learned, adjusted_rand_score)
    yield Part("An ensemble member", partial(tuned, DiffusionStart.fit(views, count, seed=0)), adjusted_rand_score)
    for method in BUILT_IN_METHODS[1:]:
        yield Part(f"{method}, {epochs} epochs, and a member", partial(trained, method), as_good)


def model_part(graph: SmallGraph, model: str) -> Part:
    spec = resolve_spec(ModelSettings(model=model, backend="transformers", dtype="float32"), on_gpu=False)
    texts = graph.texts[:_PROMPTS]
    options = ("sport", "sport news", "food", "the night sky")
    questions = [Choose(Prompt(("What is this about?\n\n", Document(text)), "It is about"), options) for text in texts]

    def probabilities() -> np.ndarray:
        return np.exp([reply.value for reply in asyncio.run(load_backend(spec).answer(questions))])

    return Part(f"Loading transformers, and {len(questions)} choices", probabilities, _closeness)


def encoder_part(texts: list[str]) -> Part:
    """Each device in its own number format. An earlier call has loaded it."""
    encoder = LocalEncoder()

    def vectors(some: list[str]) -> np.ndarray:
        spec = resolve_encoder(ENGLISH_ENCODER, uses_cuda())
        return np.vstack([block for _, block in encoder(spec, some)])

    def cosine(first: np.ndarray, second: np.ndarray) -> float:
        return float((unit_rows(first) * unit_rows(second)).sum(1).mean())

    Part("", partial(vectors, texts[:100]), cosine).compare()
    return Part(f"Encoding {len(texts):,} texts", partial(vectors, texts), cosine)


def _closeness(first: np.ndarray, second: np.ndarray) -> float:
    return float(1 - np.abs(first - second).max() / np.abs(first).max())


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--nodes", type=int, default=1_000_000)
    options.add_argument("--epochs", type=int, default=ClusterSettings().epochs)
    options.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="Or `none`.")
    options.add_argument("--texts", nargs="*", default=["scipy"], help="Graphs for the encoder.")
    chosen = options.parse_args()
    if not torch.cuda.is_available():
        options.error("this machine has no CUDA device")
    graph = planted_graph(chosen.nodes, _CLASSES, links_per_node=10)
    started = time.perf_counter()
    views = views_of(graph)
    print(f"Reading the graph and making its views took {time.perf_counter() - started:.0f} s, all on the CPU.")
    parts = [
        *(encoder_part(load_graph(each).texts) for each in chosen.texts),
        *graph_parts(graph, views, chosen.epochs),
    ]
    print_header("Part", "CPU, s", f"{torch.cuda.get_device_name()}, s", "Agreement")
    for part in parts if chosen.model == "none" else [*parts, model_part(graph, chosen.model)]:
        on_cpu, on_cuda, agreement = part.compare()
        print_row(part.name, f"{on_cpu:.1f}", f"{on_cuda:.1f}", f"{agreement:.4f}")


if __name__ == "__main__":
    main()
