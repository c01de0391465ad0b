"""The CUDA paths. Most need a GPU; what they share with the CPU is tested everywhere."""

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans, kmeans_plusplus

import gclr
from benchmarks.cuda import encoder_part, graph_parts
from benchmarks.generated import planted_graph
from benchmarks.loading import views_of
from gclr.views import kmeans
from gclr.views.hardware import on_cpu_if_out_of_memory, sparse_device
from gclr.views.kmeans_on_gpu import lloyd
from tests.helpers import topic_tables


@pytest.fixture
def pretend_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_cpus_results():
    graph = planted_graph(4000, 4, links_per_node=10)
    for part in (encoder_part(graph.texts[:200]), *graph_parts(graph, views_of(graph), epochs=100)):
        assert part.compare()[2] > 0.9, part.name


@pytest.mark.parametrize("seed", range(5))
def test_the_k_means_for_cuda_matches_scikit_learn(seed, monkeypatch):
    random = np.random.default_rng(seed)
    points = (random.standard_normal((6, 5)).repeat(400, 0) + random.standard_normal((2400, 5))).astype(np.float32)
    expected = KMeans(6, init=kmeans_plusplus(points, 6, random_state=seed)[0], n_init=1).fit(points)
    monkeypatch.setattr(kmeans, "uses_cuda", lambda: True)
    monkeypatch.setattr("sklearn.cluster.KMeans", None)
    centres, nearest = kmeans.kmeans(points, 6, seed)
    np.testing.assert_allclose(centres, expected.cluster_centers_, atol=1e-4)
    np.testing.assert_array_equal(nearest, expected.labels_)


def test_a_centre_without_points_stays_where_it_is():
    centres = lloyd(torch.tensor([[0.0], [2.0]]), torch.tensor([[0.5], [9.0]]), 10)
    assert centres.tolist() == [[1.0], [9.0]]


@pytest.mark.usefixtures("pretend_cuda")
def test_work_that_outgrows_the_gpu_is_done_on_the_cpu():
    @on_cpu_if_out_of_memory
    def device_of(gigabytes):
        if sparse_device().type == "cuda" and gigabytes > 1:
            raise torch.OutOfMemoryError
        return sparse_device().type

    assert [device_of(1), device_of(2), device_of(1)] == ["cuda", "cpu", "cuda"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the point is that CUDA would fail")
@pytest.mark.usefixtures("pretend_cuda")
def test_the_setting_cpu_keeps_the_driver_off_the_gpu():
    options = {"k": 3, "encoder": "tfidf", "answers": topic_tables()[0]}
    assert gclr.cluster(*topic_tables(), device="cpu", **options).summary["metrics"]["final"]["accuracy"] == 1
    with pytest.raises((AssertionError, RuntimeError), match=r"CUDA|NVIDIA"):
        gclr.cluster(*topic_tables(), **options)
