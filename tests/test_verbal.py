"""VGRL's parts, each against a plain reference."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from networkx import from_scipy_sparse_array, single_source_shortest_path_length
from torch_geometric.data import Data

from benchmarks.loading import load_graph
from gclr import GclrError
from gclr.codebook import Codebook, Concept, read_codebook
from gclr.evidence.table import Evidence
from gclr.methods.vgrl.descriptions import compose, flaw_in
from gclr.methods.vgrl.neighbourhoods import Reader
from gclr.methods.vgrl.predictor import Options
from gclr.methods.vgrl.prior import adopt_prior
from gclr.methods.vgrl.split import split_labels
from gclr.settings import LearnSettings
from gclr.stages.pick import given_labels
from tests.helpers import TOPICS, topic_graph, topic_tables


def split_of(source, per_class=20, most_validation=200):
    """Also the rows that it fits on, and validates with."""
    graph = load_graph(source)
    split = split_labels(graph.sharded, given_labels(graph.stages, graph.sharded), per_class, most_validation, 0)
    return split, graph.column("row", split.fit.nodes), graph.column("row", split.validation.nodes)


def sizes(nodes, **counts):
    split, fit, validation = split_of(nodes, **counts)
    assert not set(fit) & set(validation)
    assert [split.names[index] for index in split.fit.classes] == nodes.label[fit].tolist()
    return len(fit), len(validation), split.held_out


def test_which_labels_are_learned_from():
    nodes, _ = topic_tables()
    assert sizes(nodes, per_class=6) == (12, 6, 42)
    assert sizes(nodes.assign(label=nodes.label.where(nodes.index % 20 < 9)), per_class=6) == (18, 9, 0)
    assert sizes(nodes.assign(split=["Train", "val", "test", None] * 15)) == (15, 15, 30)
    assert sizes(nodes.assign(split=["train", "val"] * 30), most_validation=5) == (30, 5, 0)
    assert sizes(nodes.assign(split=["test", None] * 30)) == (21, 9, 30)


def test_pygs_masks_are_the_split():
    nodes, _ = topic_tables()
    turn = torch.arange(60) % 4
    data = Data(text=list(nodes.text), y=torch.arange(60) // 20, train_mask=turn == 0, val_mask=turn == 1, num_nodes=60)
    split, fit, validation = split_of(data)
    assert (set(fit % 4), set(validation % 4), split.held_out) == ({0}, {1}, 30)


@pytest.mark.parametrize(("hops", "most"), [(1, 50), (2, 50), (3, 6)])
def test_neighbours_are_the_nearest_within_the_hops(hops, most):
    graph, chosen = topic_graph(), LearnSettings(context="excerpts", hops=hops, neighbours=most)
    reader = Reader(chosen, 200, Evidence.of(graph.nodes, np.arange(60)), range(60))
    (reading,) = reader.neighbourhoods(graph.sharded, graph.nodes[:1])
    distance = single_source_shortest_path_length(from_scipy_sparse_array(graph.adjacency), 0, hops)
    assert [distance[int(node)] for node in reading.linked_classes] == sorted(distance.values())[1 : most + 1]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(max_size=300), st.lists(st.text("abcdef ", min_size=1, max_size=20)), st.integers(60, 200))
def test_no_description_passes_the_cap(sentence, terms, cap):
    assert len(compose(sentence, terms, cap)) <= cap


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("Units joined by weights, which are trained on a great many examples.", "Units joined by weights."),
        ("Models made of nodes or ", "Models made of nodes."),
        ("短い文。", "短い文。"),
    ],
)
def test_a_sentence_ends_at_a_clause(written, kept):
    assert compose(written, [], 60) == kept


@pytest.mark.parametrize(
    ("sentence", "evidence", "sound"),
    [
        ("Recipes for baking bread.", "baking dough", True),
        ("Recipes for bread.", "パンの焼き方と生地", True),
        ("I'm sorry, but I cannot help with baking.", "baking dough", False),
        ("Lorem ipsum dolor sit amet.", "baking dough", False),
        ("dough dough dough dough dough", "baking dough", False),
    ],
)
def test_flaws(sentence, evidence, sound):
    assert (flaw_in(sentence, evidence) is None) == sound


def test_another_classs_name_is_no_word_of_a_description():
    classes = (Concept(name="Case_Based", description="Past cases, unlike neural ones."), Concept(name="Neural nets"))
    assert Options.of(Codebook(classes=classes), True).texts == (
        "case based",
        "neural nets",
        "past",
        "cases",
        "unlike",
        "ones",
    )


def test_a_prior_is_matched_by_name_or_else_by_wording():
    names, texts = list(TOPICS), [[words] for words in TOPICS.values()]
    by_name = [Concept(name=name.upper(), description=f"On {name}.") for name in (*reversed(names), "chess")]
    adopted = adopt_prior(names, Codebook(classes=tuple(by_name)), texts).codebook
    assert adopted.names == [*names, "CHESS"]
    assert adopted.classes[0].description == "On football."

    from_cluster = [Concept(name="Sky", description="planets"), Concept(name="Tax"), Concept(name="Goals")]
    prior = adopt_prior(names, Codebook(classes=tuple(from_cluster)), texts)
    assert prior.codebook.names == names
    assert (prior.matched_by_wording, prior.unused) == ({"football": "Goals", "astronomy": "Sky"}, ["Tax"])


def test_a_handwritten_codebook_keeps_its_text(tmp_path):
    path = tmp_path / "codebook.yaml"
    path.write_bytes(
        "\ufeffclasses:\r\n- No\r\n- name: 007\r\n  description:\r\n- {name: 1.10, description: é}".encode()
    )
    codebook = read_codebook(path)
    assert [(each.name, each.description) for each in codebook.classes] == [("No", ""), ("007", ""), ("1.10", "é")]
    path.write_text(codebook.to_yaml(), "utf-8")
    assert read_codebook(path) == codebook


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a: b", "no codebook"), ("classes: [a, a]", "unique"), ("classes: [a, {nmae: b}]", "class 2: name")],
)
def test_a_bad_codebook_names_its_fault(tmp_path, content, cause):
    (tmp_path / "codebook.yaml").write_text(content)
    with pytest.raises(GclrError, match=cause):
        read_codebook(tmp_path / "codebook.yaml")
