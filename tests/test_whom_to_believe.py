"""What `label` and `cluster` make of right, poor and one-sided evidence. The answers are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import gclr
from benchmarks.generated import planted_graph
from benchmarks.suite import calibration_error
from tests.helpers import described

NODES, EDGES = planted_graph(nodes=1500, classes=5, fuzziness=0.4, homophily=0.2).tables()
TRUTH = NODES.label


@pytest.fixture
def table_of(tmp_path):
    def write(answers, nodes=NODES):
        nodes[["id"]].assign(label=answers).to_csv(tmp_path / "answers.csv", index=False)
        return tmp_path / "answers.csv"

    return write


@pytest.fixture
def label(table_of):
    def run(answers=None, given=None, nodes=NODES, edges=EDGES, **chosen):
        source = {"model": "none"} if answers is None else {"answers": table_of(answers, nodes)}
        options = {"codebook": described(5), "encoder": "tfidf"} | source | chosen
        return gclr.label(nodes.assign(label=given), edges, **options)

    return run


@pytest.fixture(scope="module")
def unaided():
    return gclr.label(NODES, EDGES, codebook=described(5), hide_labels=True, model="none", encoder="tfidf").assignments


def accuracy(table, rows=slice(None)):
    return (table.label == TRUTH)[rows].mean()


def random_answers(seed=1):
    return np.random.default_rng(seed).choice(TRUTH.unique(), len(TRUTH))


def test_more_right_answers_do_better_and_confidence_keeps_pace(label, unaided):
    tables = [label(TRUTH, budget=budget).assignments for budget in (100, 400, "100%")]
    assert accuracy(unaided) + 0.03 < accuracy(tables[0]) < accuracy(tables[1]) < accuracy(tables[2]) == 1
    assert calibration_error(tables[1].confidence.to_numpy(), (tables[1].label == TRUTH).to_numpy()) < 0.05


@pytest.mark.parametrize("share", [0.07, 0.5])
@pytest.mark.parametrize("budget", ["20%", "100%"])
def test_answers_that_nothing_predicts_stand(label, table_of, share, budget):
    said = np.where(np.random.default_rng(7).random(len(NODES)) < share, "class 0", "Other")
    result = label(said, codebook=[described(1)[0], "Other"], budget=budget)
    clustered = gclr.cluster(NODES, EDGES, k=2, answers=table_of(said), budget=budget, encoder="tfidf").assignments
    asked = result.assignments.llm_label.notna()
    assert (result.assignments.label == said)[asked].all()
    assert clustered.groupby("llm_label").cluster.nunique().tolist() == [1, 1]
    assert "taught nothing" in result.summary["trust"]["verdict"]
    if share < 0.5:
        assert result.assignments.label[~asked].eq("class 0").sum() <= share * (~asked).sum()


def test_one_class_is_found_against_the_rest(label):
    said = TRUTH.where(TRUTH == "class 4", "Other")
    table = label(said, codebook=[described(5)[4], "Other"], budget="20%").assignments
    assert f1_score(said == "class 4", table.label == "class 4") > 0.75


@pytest.mark.parametrize("said", [random_answers(1), random_answers(2), "class 4"], ids=["random", "again", "constant"])
def test_answers_that_teach_nothing_cost_the_other_nodes_nothing(label, unaided, said):
    table = label(said, budget=300).assignments
    assert accuracy(table, table.llm_label.isna()) > accuracy(unaided, table.llm_label.isna()) - 0.01


def test_trust_can_be_set(label, unaided):
    assert label(TRUTH, budget=300, trust=0).assignments.label.equals(unaided.label)
    assert label(random_answers(), trust=1).assignments.label.tolist() == random_answers().tolist()


def test_given_labels_overrule_answers_that_are_steady_but_wrong(label):
    swapped, given = TRUTH.replace({"class 0": "class 1", "class 1": "class 0"}), TRUTH.where(NODES.index < 100)
    asked, alone = label(swapped, given, budget=500), label(given=given)
    assert accuracy(asked.assignments) > accuracy(alone.assignments) - 0.01
    assert "given labels" in asked.summary["trust"]["verdict"]


def test_given_labels_overrule_a_random_table_that_covers_them(label):
    table = label(random_answers(), TRUTH.where(NODES.index < 40)).assignments
    assert accuracy(table) > 0.6


def test_corrections_of_just_the_wrong_answers_do_not_discredit_the_others(label):
    said = TRUTH.where(NODES.index % 20 > 0, random_answers())
    assert accuracy(label(said, TRUTH.where(said != TRUTH)).assignments) == 1


@pytest.mark.parametrize("share_right", [0, 0.6])
def test_a_source_that_contradicts_itself_on_copies_is_overruled(label, share_right):
    nodes = pd.concat([NODES, NODES[:100].assign(id=NODES.id + "-copy")], ignore_index=True)
    random = np.random.default_rng(7)
    said = np.where(random.random(len(nodes)) < share_right, nodes.label, random.choice(TRUTH.unique(), len(nodes)))
    result = label(said, nodes=nodes, edges=None)
    assert "contradict" in result.summary["trust"]["verdict"]
    assert (result.assignments.label == nodes.label).mean() > (said == nodes.label).mean() + 0.05


@pytest.fixture(scope="module")
def several_graphs():
    """The truth of each, and its labels from some given ones. On a single graph, rounding moves them by points."""

    def labelling(nodes, edges):
        options = {"codebook": described(5), "model": "none", "encoder": "tfidf"}
        return nodes.label, lambda given: gclr.label(nodes.assign(label=given), edges, **options).assignments

    graphs = (planted_graph(nodes=1500, classes=5, fuzziness=0.4, homophily=0.2, seed=seed) for seed in range(4))
    return [(truth, label, label(None)) for truth, label in (labelling(*graph.tables()) for graph in graphs)]


def gain(truth, before, after, rows):
    return (after.label == truth)[rows].mean() - (before.label == truth)[rows].mean()


def test_labels_of_two_classes_alone_leave_room_for_the_others(several_graphs):
    gains = []
    for truth, label, unaided in several_graphs:
        given = truth.where(truth.isin(["class 0", "class 3"]) & (truth.index < 80))
        gains.append(gain(truth, unaided, label(given), given.isna()))
    assert np.mean(gains) > -0.02


def test_labels_of_the_most_doubtful_nodes_raise_confidence_no_more_than_accuracy(several_graphs):
    gains, surer = [], []
    for truth, label, unaided in several_graphs:
        given = truth.where(unaided.confidence.rank(method="first") <= 100)
        after, rest = label(given), given.isna()
        gains.append(gain(truth, unaided, after, rest))
        surer.append((after.confidence - unaided.confidence)[rest].mean())
    assert np.mean(gains) >= 0
    assert np.mean(surer) < np.mean(gains) + 0.02


def test_without_k_a_table_adds_the_clusters_that_it_never_reaches(table_of):
    nodes, edges = planted_graph(nodes=800, classes=4, fuzziness=0.05, homophily=0.9).tables()
    partial = table_of(nodes.label.where(nodes.label.isin(["class 0", "class 1"]) & (nodes.index < 100)), nodes)
    result = gclr.cluster(nodes, edges, answers=partial, encoder="tfidf")
    assert {"class 0", "class 1"} < set(result.codebook.names)
    assert result.summary["metrics"]["final"]["accuracy"] > 0.95
