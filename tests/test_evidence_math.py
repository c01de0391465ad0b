"""The evidence model's mathematics, against scikit-learn, SciPy and planted values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import cohen_kappa_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from benchmarks.generated import planted_graph, with_shuffled_links
from benchmarks.loading import views_of
from benchmarks.simulated import SIMULATORS
from gclr.evidence.agreement import kappa
from gclr.evidence.classifier import fit_classifier
from gclr.evidence.kernel import fit_kernel
from gclr.evidence.prior import ClusterPrior, EvenPrior
from gclr.evidence.regression import fit_regression, varied_rows
from gclr.evidence.table import GIVEN, Evidence
from gclr.settings.method import METHOD
from gclr.views.clusters import find_centres
from tests.helpers import classes_of


@pytest.fixture(scope="module")
def planted():
    graph = planted_graph(nodes=1500, classes=4, fuzziness=0.45, homophily=0.8)
    return views_of(graph), classes_of(graph)


def covariance(kernel, first, second):
    """Between unit vectors, exp(γ(cos − 1)) is an RBF kernel."""
    gamma = METHOD.kernel_sharpness / 2
    return kernel.constant + sum(
        w * rbf_kernel(first[name], second[name], gamma) for name, w in kernel.view_weights.items()
    )


def test_the_regression_and_its_held_out_scores_match_kernel_ridge(planted):
    views, classes = planted
    nodes, others, prior = np.arange(60), np.arange(60, 200), ClusterPrior(find_centres(views, 4, seed=0))
    evidence = Evidence.of(nodes[:40], classes[:40]).then(Evidence.of(nodes[40:], classes[40:60], GIVEN))
    regression, held_out = fit_regression(views, prior, evidence, 4, rows_per_task=17)
    kernel, rows = regression.kernel, views.take(nodes).rows()

    def mean(at):
        return kernel.prior_weight * (prior.probabilities(views.take(at)) - 1 / 4) + 1 / 4

    among, residuals = covariance(kernel, rows, rows), np.eye(4)[classes[nodes]] - mean(nodes)
    reference, weights = KernelRidge(kernel="precomputed"), 1 / np.repeat(kernel.noise[::-1], [40, 20])
    expected = reference.fit(among, residuals, weights).predict(covariance(kernel, views.take(others).rows(), rows))
    scores = regression.scores(views.take(others).rows(), prior.probabilities(views.take(others)))
    np.testing.assert_allclose(scores, mean(others) + expected, atol=0.01)
    expected = cross_val_predict(reference, among, residuals, cv=LeaveOneOut(), params={"sample_weight": weights})
    np.testing.assert_allclose(held_out[:], mean(nodes) + expected, atol=0.01)


def test_landmarks_learn_nearly_as_much_as_all_rows_and_more_than_themselves(planted):
    views, classes = planted
    said, rest = SIMULATORS["70% right"](classes, None, np.random.default_rng(7)), np.arange(1000, 1500)

    def accuracy(count, landmarks):
        regression, _ = fit_regression(views, EvenPrior(4), Evidence.of(np.arange(count), said[:count]), 4, landmarks)
        return (regression.scores(views.take(rest).rows(), np.full((500, 4), 0.25)).argmax(1) == classes[rest]).mean()

    assert accuracy(1000, 1000) - 0.02 < accuracy(1000, 100) > accuracy(100, 100) + 0.02


def test_the_fitted_kernel_is_likelier_than_those_around_it(planted):
    views, classes = planted
    rows, said = (
        views.take(np.arange(400)).rows(),
        SIMULATORS["70% right"](classes[:400], None, np.random.default_rng(7)),
    )
    targets = np.eye(4)[said]
    best = fit_kernel(rows, targets, np.full((400, 4), 0.25), np.ones(400, bool))

    def likelihood(kernel):
        matrix = covariance(kernel, rows, rows) + kernel.noise[1] * np.eye(400)
        return multivariate_normal(cov=matrix * 3 / 16).logpdf(targets.T - 0.25).sum()

    for factor in (0.5, 2):
        scaled = {name: factor * weight for name, weight in best.view_weights.items()}
        assert likelihood(best) > likelihood(replace(best, view_weights=scaled))
        assert likelihood(best) > likelihood(replace(best, noise=[0, factor * best.noise[1]]))


def test_links_get_weight_only_where_they_predict_the_labels():
    graph = planted_graph(nodes=1500, classes=4, fuzziness=0.3, homophily=0.9)

    def share_of_links(graph):
        views, evidence = views_of(graph, link_weight=0.01), Evidence.of(np.arange(300), classes_of(graph)[:300])
        weights = fit_regression(views, EvenPrior(4), evidence, 4)[0].kernel.view_weights
        return sum(weights.get(name, 0) for name in views.over_links) / sum(weights.values())

    assert share_of_links(graph) > 0.6 > 0.3 > share_of_links(with_shuffled_links(graph))


@pytest.mark.parametrize("slips", [0, 0.2, 0.5])
def test_the_share_of_slips_is_recovered(planted, slips):
    (views, classes), random = planted, np.random.default_rng(7)
    said = np.where(random.random(1000) < slips, random.permutation(classes[:1000]), classes[:1000])
    fitted = fit_classifier(views, EvenPrior(4), Evidence.of(np.arange(1000), said), 4)
    assert fitted.classifier.slips == pytest.approx(slips, abs=0.07)


def test_kappa_matches_scikit_learn():
    random = np.random.default_rng(7)
    first = random.choice(5, 300, p=[0.6, 0.2, 0.1, 0.1, 0])
    second = np.where(random.random(300) < 0.7, first, random.integers(5, size=300))
    assert kappa(first, second)[0] == pytest.approx(cohen_kappa_score(first, second))


def test_a_varied_sample_leaves_no_small_group_out():
    groups = np.repeat([0, 1, 2], [10_000, 100, 1])
    assert np.bincount(groups[varied_rows(groups, 111)]).tolist() == [100, 10, 1]
