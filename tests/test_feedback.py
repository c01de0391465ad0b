import numpy as np
import pytest
import torch

from benchmarks.generated import planted_graph
from benchmarks.harness import answers, workbench
from benchmarks.simulated import SIMULATORS
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import Evidence
from gclr.methods.gclr import losses
from gclr.methods.gclr.ensemble import Member, plan_members
from gclr.methods.gclr.finetune import Lesson, confident, fine_tune
from gclr.methods.gclr.metrics import contingency, label_scores
from gclr.methods.gclr.table_labels import clusters_meant
from gclr.pipeline.cluster_run import ClusterRun
from gclr.pipeline.starts import Starts
from gclr.settings import ClusterSettings


def test_percentile_80_keeps_the_top_fifth_and_unknown_confidence_passes():
    assert np.flatnonzero(confident(np.arange(10.0), 80)).tolist() == [8, 9]
    assert confident(np.full(3, np.nan), 80).all()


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


def test_a_label_that_spans_two_clusters_speaks_for_both_once_no_other_label_is_to_be_expected():
    def meant(repeats):
        labels, clusters = np.repeat([[0, 0, 0, 1], [0, 0, 2, 1]], repeats, axis=1)
        return clusters_meant(labels, Beliefs.certain(clusters, 4))[::repeats].tolist()

    assert meant(10) == [0, 0, 2, 1]
    assert meant(1) == [0, 0, 0, 1]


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
    with workbench(planted_graph(nodes=2000, classes=6, seed=5, **request.param)) as bench:
        yield bench, Starts(bench)


def gains(fuzzy, kind, unasked_only=False, **chosen):
    (bench, starts), nodes = fuzzy, np.arange(2000)
    settings, classes = ClusterSettings(k=6, encoder="tfidf", budget=200), bench.graph.column("label", nodes)
    said = SIMULATORS[kind](classes, bench.viewing.views(settings).sample.features, np.random.default_rng(1))
    table = answers(bench.graph, said.astype(str))
    run = ClusterRun(bench, ClusterSettings(k=6, encoder="tfidf", budget=200, answers=table, **chosen), starts)
    while (refinement := run.refinement).rounds.left:
        run.ask_a_round()
        refinement.learn([fine_tune(*refinement.course(), member) for member in refinement.members])
    scored = np.setdiff1d(nodes, refinement.answers.nodes if unasked_only else [])
    found = run.decide().predictions.take(scored)
    before, after = (label_scores(contingency(classes[scored], found[name])) for name in ("start_cluster", "cluster"))
    return {name: after[name] - before[name] for name in before}


EITHER_LEARNER = pytest.mark.parametrize("learner", [{}, {"members": 1}], ids=["evidence model", "ensemble"])


@EITHER_LEARNER
def test_right_answers_help(fuzzy, learner):
    assert np.mean([gains(fuzzy, "always right", seed=seed, **learner)["accuracy"] for seed in range(3)]) > 0.05


@EITHER_LEARNER
@pytest.mark.parametrize("kind", ["random", "one for all", "weak"])
def test_bad_answers_do_other_nodes_no_harm(fuzzy, kind, learner):
    seeds = range(6 if kind == "weak" else 1)  # steady errors are partly learned, so the seed matters
    assert np.mean([gains(fuzzy, kind, unasked_only=True, seed=seed, **learner)["nmi"] for seed in seeds]) > -0.005


@EITHER_LEARNER
def test_bad_answers_do_harm_when_trusted_by_hand(fuzzy, learner):
    assert gains(fuzzy, "random", trust=1, **learner)["nmi"] < -0.05


@pytest.mark.parametrize("loss", ["triplet", "infonce"])
def test_pair_losses_learn_from_right_answers(fuzzy, loss):
    assert gains(fuzzy, "always right", loss=loss, alpha=1, members=1)["accuracy"] > 0.01


def test_filters_and_the_starts_own_loss_change_what_is_learned(fuzzy):
    settings = ClusterSettings(k=6, encoder="tfidf")
    views, start = fuzzy[0].viewing.views(settings).sample, fuzzy[1].of(settings)
    clusters = start.beliefs(views, start.weights).best
    nodes = np.flatnonzero(clusters == 0)[:100]
    said = Evidence.of(nodes, np.repeat([1, 0], [80, 20]), confidence=np.arange(100.0))

    def moved(member, **lesson):
        tuned = fine_tune(views, Lesson(start, said, 0, **lesson), member)
        return (start.beliefs(views, tuned).best != clusters).mean()

    unfiltered = moved(Member(0.9, 0.1, 0, 0, 0))
    assert moved(Member(0.9, 0.1, 80, 0, 0)) < unfiltered / 2
    assert moved(Member(0.9, 0.1, 0, 95, 0)) != unfiltered
    assert moved(Member(0.9, 0.1, 0, 0, 0), keep_start_loss=True) < unfiltered
