"""VGRL with a real small model."""

import asyncio

import numpy as np
import pytest

import gclr
from gclr.codebook import Codebook, Concept
from gclr.commands.prompts import sent_prompts
from gclr.llm.backends import load_backend
from gclr.llm.templates import load_templates
from gclr.methods.vgrl import PROMPT_TEMPLATES
from gclr.methods.vgrl.enhancer import Enhancer
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.predictor import Predictor
from gclr.settings import LearnSettings
from tests.backend_contract import spec_for
from tests.helpers import SMALL_MODEL, TOPICS, classes_of, scripted_model, topic_graph, topic_tables

MEANINGLESS = ("Group one", "Group two", "Group three")


@pytest.mark.outside
def test_learning_on_real_ray_gives_meaningless_names_a_meaning(shared_ray, tmp_path):
    nodes, edges = topic_tables(per_topic=5)
    nodes = nodes.assign(label=nodes.label.map(dict(zip(TOPICS, MEANINGLESS, strict=True))))
    small = {"steps": 1, "batch_size": 3, "labels_per_class": 3, "neighbours": 1, "description_characters": 140}
    result = gclr.learn(nodes, edges, out=tmp_path / "run", encoder="tfidf", model=SMALL_MODEL, budget=6, **small)

    assert [step["accepted"] for step in result.summary["steps"]] == [True, True]
    assert result.summary["metrics"]["test"]["llm_accuracy"] >= 4 / 6
    assert (result.summary["llm"]["asked"], result.summary["llm"]["engine_loads"]) == (6, 1)
    asked = result.assignments.id[result.assignments.llm_label.notna()].iloc[0]
    *_, question = sent_prompts(tmp_path / "run", asked)
    assert all(each.description in question for each in result.codebook.classes)


def test_swapping_two_descriptions_swaps_the_predictions(tmp_path):
    backend, graph = load_backend(spec_for("transformers")), topic_graph(per_topic=4)
    model = scripted_model(tmp_path, lambda requests: [dict(enumerate(asyncio.run(backend.answer(requests))))])
    templates, settings = load_templates(PROMPT_TEMPLATES, None), LearnSettings(context="node")
    readings = Enhancer(graph.sharded, model, templates, Reader(settings, 200)).read(graph.nodes)

    def predicted(*topics):
        classes = [Concept(name=name, description=TOPICS[t]) for name, t in zip(MEANINGLESS, topics, strict=True)]
        predictor = Predictor(model, templates, settings, None)
        return predictor.calibrate(Codebook(classes=tuple(classes)), readings, classes_of(graph)).classes

    truth = np.arange(12) // 4
    assert (predicted("football", "baking", "astronomy") == truth).sum() >= 10
    assert (predicted("baking", "football", "astronomy") == np.array([1, 0, 2])[truth]).sum() >= 10
