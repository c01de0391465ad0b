"""Which nodes are asked about, in how many rounds, and when asking stops."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import gclr
from benchmarks.generated import planted_graph
from benchmarks.loading import views_of
from gclr.asking.rounds import round_sizes
from gclr.asking.selection import Picker, covering
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.prior import EvenPrior
from gclr.report import cluster_wording, label_wording
from gclr.run.summary import Summary
from gclr.settings import ClusterSettings
from tests.helpers import described
from tests.scripted_reader import last_line

STRATEGIES = ["adaptive", "cover", "entropy", "least_confidence", "margin", "random"]
NODES, EDGES = planted_graph(nodes=1000, classes=4, fuzziness=0.2).tables()
NODES = NODES.assign(text=NODES.id + " " + NODES.text)
VIEWS = views_of(planted_graph(nodes=200, classes=4))
TRUTH = dict(zip(NODES.id, NODES.label, strict=True))


def picked(strategy, count, probabilities, seed=0, features=None):
    views = VIEWS.take(np.arange(len(probabilities)))
    if features is not None:
        views = replace(views, own=replace(views.own, joined=features), diffused=features)
    beliefs, classes = Beliefs.of(probabilities), probabilities.shape[1]
    picker = Picker(
        strategy, seed, lambda nodes, _: beliefs.of_rows(nodes), EvenPrior(classes), classes, np.arange(2), True, False
    )
    return picker(np.arange(len(views)), views, count)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(STRATEGIES), st.integers(1, 59), st.integers(0, 1000), st.booleans())
def test_selection_picks_exactly_as_many_as_it_is_told(strategy, count, seed, repeated_points):
    random = np.random.default_rng(seed)
    points = random.standard_normal((60, 3)).round(0 if repeated_points else 6)
    chosen = picked(strategy, count, random.dirichlet(np.ones(4), 60), seed, points)
    assert len(set(chosen)) == len(chosen) == count
    assert set(chosen) <= set(range(60))


def test_each_strategy_picks_by_its_own_doubt():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), 200)
    ranked = np.sort(probabilities)
    doubts = {
        "entropy": scipy.stats.entropy(probabilities, axis=1),
        "least_confidence": 1 - ranked[:, -1],
        "margin": -(ranked[:, -1] - ranked[:, -2]),
    }
    for strategy, doubt in doubts.items():
        chosen = picked(strategy, 20, probabilities)
        assert set(chosen) == set(np.argsort(doubt)[-20:])


def test_cover_reaches_every_region():
    points = np.eye(10).repeat([200, *[5] * 9], axis=0) + 0.01 * np.random.default_rng(0).standard_normal((245, 10))
    assert set(points[covering(points, 10, 0)].argmax(1)) == set(range(10))


@pytest.mark.parametrize(
    ("chosen", "budget", "expected"),
    [
        ({"rounds": 3}, 27, [9, 9, 9]),
        ({"rounds": 3}, 4, [2, 1, 1]),
        ({"rounds": 3}, 1, [1]),
        ({}, 0, []),
        ({}, 12, [12]),
        ({}, 100, [40, *[10] * 6]),
        ({}, 500, [500]),
        ({"query": "entropy"}, 100, [100]),
        ({"method": "dmon"}, 100, [100]),
    ],
)
def test_rounds_share_the_budget(chosen, budget, expected):
    assert round_sizes(ClusterSettings(**chosen), budget, candidate_count=500, class_count=5) == expected


def answering(share_right):
    def choose(request):
        node = last_line(request, "Document: ").split()[0]
        random = np.random.default_rng(zlib.crc32(node.encode()))
        said = TRUTH[node] if random.random() < share_right else f"class {random.integers(4)}"
        return [50 if option == said else 1 for option in request.options]

    return choose


def label(**chosen):
    return gclr.label(
        NODES, EDGES, codebook=described(4), hide_labels=True, encoder="tfidf", **{"budget": 300} | chosen
    )


def test_the_default_cpu_model_must_earn_its_say_and_is_soon_given_up(engine):
    engine.choose = answering(0.4)
    summary = label().summary
    assert len(engine.requests) == summary["llm"]["asked"] == 300 - summary["llm"]["unspent"] == 40
    assert summary["metrics"]["accuracy"] == summary["metrics"]["start_accuracy"]
    assert "stopped early, with 260 of the budget unspent" in " ".join(label_wording.findings(Summary(**summary)))

    engine.choose = answering(1)
    summary = label(about="Now it knows.").summary
    assert (summary["llm"]["asked"], summary["trust"]["weight"], summary["trust"]["stands"]) == (300, 1, True)


def test_cluster_gives_up_the_default_cpu_model_too(engine):
    engine.choose = lambda request: [50 if at == len(request.prompt.message) % 4 else 1 for at in range(5)]
    engine.write = lambda request: dict.fromkeys(request.schema["properties"], "Notes of some kind")
    summary = gclr.cluster(NODES, EDGES, k=4, encoder="tfidf", budget=300).summary
    assert (summary["llm"]["asked"], summary["moved"]) == (40, 0)
    assert "stopped early" in " ".join(cluster_wording.findings(Summary(**summary)))


def test_any_model_that_teaches_nothing_is_given_up_unless_the_user_insists(engine):
    engine.choose = answering(0)
    assert label(model="capable").summary["llm"]["asked"] == 120
    assert label(model="capable", trust=1).summary["llm"]["asked"] == 300
    table = label(model="capable", budget="100%").assignments
    assert table.label.equals(table.llm_label)


def test_a_rare_class_that_the_covering_nodes_miss_is_asked_about(tmp_path):
    nodes = NODES.assign(label="Other")
    nodes.loc[::125, ["text", "label"]] = np.c_[nodes.text[::125] + " refund", ["Refund"] * 8]
    nodes.to_csv(tmp_path / "answers.csv", index=False)
    options = {"codebook": ["Refund", "Other"], "answers": tmp_path / "answers.csv", "budget": 60, "encoder": "tfidf"}
    found = {
        query: gclr.label(nodes, EDGES, hide_labels=True, query=query, **options)
        .assignments.llm_label.eq("Refund")
        .sum()
        for query in ("cover", "adaptive")
    }
    assert found["cover"] < 3 <= found["adaptive"]
