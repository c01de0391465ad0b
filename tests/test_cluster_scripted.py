"""`gclr.cluster` with a scripted model."""

import shutil

import pytest

import gclr
from gclr.runtime.ray_cluster import RayCluster
from gclr.workflows import workbench
from tests.helpers import topic_tables
from tests.scripted_reader import interrupt_after

pytestmark = pytest.mark.usefixtures("trials_in_process")


@pytest.fixture
def cluster(engine):
    engine.write = lambda request: dict.fromkeys(request.schema["properties"], "Notes of some kind")
    return lambda **chosen: gclr.cluster(*topic_tables(), k=3, encoder="tfidf", budget=40, **chosen)


def test_an_interrupted_run_continues_from_its_folder_alone(cluster, engine, tmp_path):
    options = {"rounds": 2, "out": tmp_path / "run"}
    interrupt_after(engine, 35)
    with pytest.raises(KeyboardInterrupt):
        cluster(**options)
    shutil.rmtree(tmp_path / "cache")
    interrupt_after(engine, 1000)
    assert cluster(**options).summary["llm"]["asked"] == 40
    assert len(engine.of("predictor")) == 20


@pytest.mark.parametrize(("method", "gpu_trials"), [("dmon", 2), ("diffusion", 0)])
def test_engines_give_up_their_gpus_before_trials_that_need_them(cluster, engine, monkeypatch, method, gpu_trials):
    run_trials, releases_before = workbench.run_trials, []

    def watched(*arguments, on_gpu):
        releases_before.extend([engine.releases] * on_gpu)
        return run_trials(*arguments, on_gpu)

    monkeypatch.setattr(workbench, "run_trials", watched)
    monkeypatch.setattr(RayCluster, "uses_gpus", lambda *_: True)
    cluster(method=method, epochs=5, alpha=0.5, abstain=False)
    assert releases_before == [0, 1][:gpu_trials]
    assert engine.releases == (gpu_trials > 0)
