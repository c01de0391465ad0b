import numpy as np
import pytest
import scipy.stats
import torch
from gclr.feedback.trust import leave_one_out
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from benchmarks.generated import planted_graph
from benchmarks.simulated import SIMULATORS
from gclr.asking.answer_table import AnswerTable
from gclr.asking.selection import select_nodes
from gclr.clustering.diffusion_start import DiffusionStart
from gclr.clustering.metrics import label_scores
from gclr.clustering.refinement import Refinement, round_budgets
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import Evidence, confident
from gclr.feedback import losses
from gclr.feedback.ensemble import Member, plan_members
from gclr.feedback.finetune import Lesson, fine_tune
from gclr.settings import ClusterSettings
from tests.helpers import classes_of, views_of

STRATEGIES = ["cover", "entropy", "least_confidence", "margin", "random"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(STRATEGIES), st.integers(0, 70), st.integers(0, 1000), st.booleans())
def test_selection_spends_exactly_the_budget_on_candidates(strategy, count, seed, repeated_points):
    random = np.random.default_rng(seed)
    points = random.standard_normal((80, 3)).round(0 if repeated_points else 6)
    candidates = np.sort(random.permutation(80)[:60])
    chosen = select_nodes(strategy, count, candidates, Beliefs.of(random.dirichlet(np.ones(4), 80)), points, seed)
    assert len(set(chosen)) == len(chosen) == min(count, 60)
    assert set(chosen) <= set(candidates)


def test_each_strategy_picks_by_its_own_doubt():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), 200)
    ranked = np.sort(probabilities)
    doubts = {
        "entropy": scipy.stats.entropy(probabilities, axis=1),
        "least_confidence": 1 - ranked[:, -1],
        "margin": -(ranked[:, -1] - ranked[:, -2]),
    }
    for strategy, doubt in doubts.items():
        assert set(select_nodes(strategy, 20, np.arange(200), Beliefs.of(probabilities), None, 0)) == set(
            np.argsort(doubt)[-20:]
        )


def test_cover_reaches_every_region():
    points = np.eye(10).repeat([200, *[5] * 9], axis=0) + 0.01 * np.random.default_rng(0).standard_normal((245, 10))
    assert set(points[select_nodes("cover", 10, np.arange(245), None, points, 0)].argmax(1)) == set(range(10))


def test_percentile_80_keeps_the_top_fifth_and_unknown_confidence_passes():
    assert np.flatnonzero(confident(np.arange(10.0), 80)).tolist() == [8, 9]
    assert confident(np.full(3, np.nan), 80).all()


@pytest.mark.parametrize(
    ("budget", "expected"), [("10%", [9, 9, 9]), (4, [2, 1, 1]), (1, [1]), (999, [34, 33, 33]), (0, [])]
)
def test_rounds_share_the_budget(budget, expected):
    assert round_budgets(ClusterSettings(budget=budget, rounds=3), 279, candidate_count=100) == expected


def test_leave_one_out_matches_refitting():
    random = np.random.default_rng(0)
    features, targets = random.standard_normal((25, 40)), random.standard_normal((25, 3))
    expected = cross_val_predict(Ridge(alpha=3), features, targets, cv=LeaveOneOut())
    np.testing.assert_allclose(leave_one_out(features, targets, 3), expected, atol=1e-8)


def test_losses_match_torch():
    torch.manual_seed(0)
    anchors, positives, negatives = 3 * torch.randn(3, 12, 4)
    labels = torch.arange(12) % 4
    functional = torch.nn.functional
    torch.testing.assert_close(
        losses.noisy_cross_entropy(anchors, functional.one_hot(labels).bool(), 0),
        functional.cross_entropy(anchors, labels),
    )

    def together(first, second):
        return torch.stack(
            [torch.outer(a, b).trace() for a, b in zip(first.softmax(1), second.softmax(1), strict=True)]
        )

    expected = functional.triplet_margin_with_distance_loss(
        anchors, positives, negatives, distance_function=lambda a, b: 1 - together(a, b), margin=0.5
    )
    torch.testing.assert_close(losses.triplet(anchors, positives, negatives), expected)
    scores = 4 * torch.stack([together(anchors, positives), together(anchors, negatives)], 1)
    torch.testing.assert_close(
        losses.info_nce(anchors, positives, negatives), functional.cross_entropy(scores, 0 * labels)
    )


def test_a_label_that_spans_two_clusters_speaks_for_both():
    answers = Evidence.of(np.arange(7), np.array([0, 0, 0, 0, 0, 1, 1]), label_names=("wide", "narrow"))
    meant = answers.clusters_meant(np.array([0, 0, 0, 2, 2, 1, 1]), 4)
    assert meant[[0, 5]].tolist() == [[True, False, True, False], [False, True, False, False]]


def test_the_ensembles():
    def weights(trust=0.0, **chosen):
        return [(member.alpha, member.beta) for member in plan_members(ClusterSettings(**chosen), trust)]

    np.testing.assert_allclose(weights(preset="paper"), [(a, 1 - a) for a in (0, 0.125, 0.25, 0.375, 0.5)])
    assert weights(alpha=0.5, beta=0.2) == [(0.5, 0.2)]
    assert weights(trust=0) == []
    assert weights(trust=1) == [(1, 0)] * 5
    alphas = [alpha for alpha, _ in weights(trust=0.5)]
    assert alphas == sorted(set(alphas))
    assert alphas[2] == pytest.approx(0.75)


@pytest.fixture(scope="module", params=[{"fuzziness": 0.35, "homophily": 0.3}, {"fuzziness": 0.4, "homophily": 0}])
def fuzzy(request):
    graph = planted_graph(nodes=2000, classes=6, seed=5, **request.param)
    views = views_of(graph)
    return classes_of(graph), views, DiffusionStart.fit(views, 6, seed=0)


def gains(fuzzy, kind, **chosen):
    classes, views, start = fuzzy
    said = SIMULATORS[kind](classes, views.features, np.random.default_rng(1))
    table = AnswerTable({node: str(label) for node, label in enumerate(said)})
    refinement = Refinement(views, start, ClusterSettings(members=1, **chosen))
    refinement.ask(table, 200)
    refinement.learn([fine_tune(*refinement.course(), member) for member in refinement.members])
    before, after = label_scores(classes, refinement.start_clusters), label_scores(classes, refinement.clusters)
    return {name: after[name] - before[name] for name in before}


def test_right_answers_help(fuzzy):
    assert gains(fuzzy, "always right")["accuracy"] > 0.05


@pytest.mark.parametrize("kind", ["random", "one for all", "weak"])
def test_bad_answers_do_no_harm(fuzzy, kind):
    assert gains(fuzzy, kind)["nmi"] > -0.005


def test_bad_answers_do_harm_when_trusted_by_hand(fuzzy):
    assert gains(fuzzy, "random", trust=1)["nmi"] < -0.05


@pytest.mark.parametrize("loss", ["triplet", "infonce"])
def test_pair_losses_learn_from_right_answers(fuzzy, loss):
    assert gains(fuzzy, "always right", loss=loss, alpha=1)["accuracy"] > 0.01


def test_filters_and_the_starts_own_loss_change_what_is_learned(fuzzy):
    _, views, start = fuzzy
    clusters = start.beliefs(views, start.weights).best
    nodes = np.flatnonzero(clusters == 0)[:100]
    answers = Evidence.of(nodes, np.repeat([1, 0], [80, 20]), confidence=np.arange(100.0))

    def moved(member, **lesson):
        tuned = fine_tune(views, Lesson(start, answers, 0, **lesson), member)
        return (start.beliefs(views, tuned).best != clusters).mean()

    unfiltered = moved(Member(0.9, 0.1, 0, 0, 0))
    assert moved(Member(0.9, 0.1, 80, 0, 0)) < unfiltered / 2
    assert moved(Member(0.9, 0.1, 0, 95, 0)) != unfiltered
    assert moved(Member(0.9, 0.1, 0, 0, 0), keep_start_loss=True) < unfiltered
