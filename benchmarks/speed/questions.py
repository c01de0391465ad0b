"""The questions that the sides are given: Cora's papers, against a codebook of its seven classes."""

import numpy as np

from benchmarks.loading import Loaded, load_graph
from benchmarks.speed.sides import CHECKOUT
from gclr.codebook import read_codebook
from gclr.llm.prompt import Templates
from gclr.llm.requests import Choose
from gclr.llm.spec import ModelSpec, resolve_spec
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.enhancer import Reading
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.predictor import Predictor
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import ModelSettings, PredictorSettings

CODEBOOK = CHECKOUT / "examples/cora_prior.yaml"


def spec_of(model: str | None, backend: str) -> ModelSpec:
    settings = ModelSettings.model_validate({"model": model, "backend": backend})
    return resolve_spec(settings, RayCluster().uses_gpus("auto"))


def shuffled(folder: str) -> tuple[Loaded, np.ndarray]:
    graph = load_graph(folder)
    return graph, np.random.default_rng(0).permutation(len(graph))


def label_questions(graph: Loaded, nodes: np.ndarray, spec: ModelSpec) -> list[Choose]:
    """As `label` puts them."""
    settings = PredictorSettings(context="excerpts")
    predictor = Predictor(None, Templates(PROMPT_TEMPLATES), settings, None)  # type: ignore[arg-type]  # asks nothing
    options, characters = predictor.options(read_codebook(str(CODEBOOK))), settings.characters_read(spec.on_gpu)
    around = Reader(settings, characters).neighbourhoods(graph.sharded, nodes)
    return [predictor.question(options, Reading.of(each)) for each in around]
