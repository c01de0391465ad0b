"""`label --target`, and the agreement that every run reports."""

import numpy as np
import pytest

import gclr
from benchmarks.generated import planted_graph
from gclr.evidence.proof import Proof, least_doubt, nats_needed, weights_of
from tests.helpers import TOPICS, described, topic_tables

NODES = planted_graph(1500, 4, fuzziness=0.18).tables()[0]
ANSWERS = NODES[["id", "label"]]


def label(**chosen):
    options = {"codebook": described(4), "answers": ANSWERS, "encoder": "tfidf", "hide_labels": True}
    return gclr.label(NODES, **options | chosen)


def attempt(doubts, differs, allowed, seed):
    """The differences that are left when the proof holds, and the draws that it took; it looks after every ten."""
    least = least_doubt(doubts)
    order = np.argsort(np.random.default_rng(seed).exponential(size=len(doubts)) / weights_of(doubts, least))
    proof = Proof(allowed, nats_needed(0), len(doubts), weights_of(doubts, least).sum(), least)
    while not proof.holds:
        rows = order[len(proof) : len(proof) + 10]
        proof.add(doubts[rows], differs[rows], proof.next_bet(doubts[::20]))
    return differs[order[len(proof) :]].sum(), len(proof)


@pytest.mark.parametrize("hidden", ["among the sure", "among the doubtful", "anywhere"])
def test_a_false_claim_is_seldom_proven_wherever_the_differences_hide(hidden):
    doubts = np.geomspace(0.002, 0.1, 400)
    places = {"among the sure": range(36), "among the doubtful": range(364, 400), "anywhere": range(0, 396, 11)}
    differs = np.isin(np.arange(400), places[hidden])
    assert np.mean([attempt(doubts, differs, 30, seed)[0] > 30 for seed in range(300)]) <= 0.05


def test_a_true_claim_takes_about_as_many_draws_as_the_rule_of_three():
    _, draws = attempt(np.full(5000, 1e-4), np.zeros(5000, bool), 250, 0)
    assert 3 / 0.05 <= draws <= 1.2 * 3 / 0.05


def test_the_risks_of_all_attempts_add_up_to_five_percent():
    assert np.exp([-nats_needed(each) for each in range(40)]).sum() == pytest.approx(0.05)


@pytest.mark.parametrize("target", [0.9, 0.98])
def test_it_asks_until_the_target_is_proven_and_then_stops(target):
    result = label(target=target)
    agreement, table = result.summary["agreement"], result.assignments
    assert result.summary["target"] == {"share": target, "proven": True}
    assert target <= agreement["low"] <= (table.label == NODES.label).mean() <= agreement["high"] + 0.01
    assert agreement["checked"] < result.summary["llm"]["asked"] == table.llm_label.count() < target * len(NODES)
    at_random = label(budget=result.summary["llm"]["asked"], query="random").assignments
    assert (at_random.label == NODES.label).mean() < (table.label == NODES.label).mean()
    assert table.dropna(subset="llm_label").eval("label == llm_label").all()


def test_a_budget_that_ends_first_reports_what_was_reached():
    covers = []
    for seed in range(20):
        result = label(target=0.995, budget=200, seed=seed)
        agreement = result.summary["agreement"]
        assert (result.summary["llm"]["asked"], result.summary["target"]["proven"]) == (200, False)
        covers.append(agreement["low"] <= (result.assignments.label == NODES.label).mean() <= agreement["high"])
    assert sum(covers) >= 17  # a 95% interval misses more often than that with a chance of 2%


def test_a_proof_that_was_begun_too_soon_is_given_up():
    assert label(target=0.98, seed=2).summary["agreement"]["checked"] < len(NODES) / 2


def test_answers_that_nothing_predicts_are_nearly_all_asked_for():
    said = ANSWERS[:300].assign(label=np.random.default_rng(0).choice(["class 0", "class 1", "class 2"], 300))
    result = label(target=0.9, answers=said)
    assert (result.assignments.label[:300] == said.label).mean() >= 0.9
    assert result.summary["target"]["proven"]


@pytest.mark.parametrize("budget", [0, 1, 4, "100%"])
@pytest.mark.parametrize("target", [0.5, 1])
def test_odd_targets_and_budgets(target, budget):
    nodes = topic_tables(4)[0]
    result = gclr.label(
        nodes.text, codebook=list(TOPICS), answers=nodes.label, encoder="tfidf", target=target, budget=budget
    )
    assert result.summary["target"]["proven"] == (budget == "100%")


def test_with_a_model_a_repeat_asks_nothing_anew(engine, tmp_path):
    nodes = topic_tables(150)[0]
    options = {
        "codebook": list(TOPICS),
        "model": "scripted",
        "encoder": "tfidf",
        "target": 0.9,
        "out": tmp_path / "run",
    }
    first = gclr.label(nodes.text, **options)
    assert first.summary["target"]["proven"]
    assert len(engine.requests) == first.summary["llm"]["asked"] < 100
    assert gclr.label(nodes.text, overwrite=True, **options).summary["llm"]["calls"] == 0
    assert "is proven" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"target": 95}, "less than or equal to 1"),
        ({"answers": None, "model": "none"}, "needs a model"),
        ({"trust": 0}, "leave trust"),
    ],
)
def test_a_target_that_makes_no_sense_is_refused(chosen, cause):
    with pytest.raises(gclr.GclrError, match=cause):
        label(**{"target": 0.9} | chosen)


@pytest.mark.parametrize(("chosen", "is_fair"), [({}, False), ({"query": "random"}, True), ({"budget": "100%"}, True)])
def test_agreement_has_an_interval_only_from_a_fair_sample(chosen, is_fair):
    result = label(**{"budget": 200} | chosen)
    agreement, true = result.summary["agreement"], (result.assignments.label == NODES.label).mean()
    assert agreement["estimate"] == pytest.approx(true, abs=0.05)
    assert agreement["low"] <= true <= agreement["high"] if is_fair else agreement["low"] is None


def test_cluster_and_learn_report_agreement_too(engine):
    nodes, edges = topic_tables()
    clustered = gclr.cluster(nodes, edges, answers=nodes[["id", "label"]], budget=20, encoder="tfidf")
    learned = gclr.learn(nodes.assign(label=nodes.label[::4]), edges, steps=0, budget=20, encoder="tfidf")
    assert min(each.summary["agreement"]["estimate"] for each in (clustered, learned)) > 0.9
    assert learned.summary["agreement"]["checked"] == 20
    assert gclr.cluster(nodes, model="none", encoder="tfidf").summary["agreement"] is None


def test_a_dry_run_gives_the_range_of_cost(tmp_path):
    options = {"model": "hosted", "batch": tmp_path, "input_price": 2, "output_price": 10, "target": 0.95}
    forecast = gclr.dry_run("label", NODES.text, codebook=described(4), encoder="tfidf", **options)
    assert 60 < forecast.fewest_asked < forecast.asked == len(NODES)
    assert 0 < forecast.cost[0] < forecast.cost[1] == (2 * forecast.prompt_tokens + 10 * forecast.output_tokens) / 1e6
