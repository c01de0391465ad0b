"""`gclr.cluster` with a scripted model."""

import shutil

import pytest

import gclr
from gclr.pipeline import trainer
from gclr.runtime.ray_cluster import RayCluster
from tests.helpers import topic_tables
from tests.scripted_reader import interrupt_after

pytestmark = pytest.mark.usefixtures("trials_in_process")


@pytest.fixture
def cluster(engine):
    engine.write = lambda request: dict.fromkeys(request.schema["properties"], "Notes of some kind")
    return lambda **chosen: gclr.cluster(*topic_tables(), k=3, encoder="tfidf", budget=40, **chosen)


def test_an_interrupted_run_continues_from_its_folder_alone(cluster, engine, tmp_path):
    options = {"rounds": 2, "trust": 1, "method": "diffusion", "out": tmp_path / "run"}
    interrupt_after(engine, 30)
    with pytest.raises(KeyboardInterrupt):
        cluster(**options)
    shutil.rmtree(tmp_path / "cache")
    interrupt_after(engine, 1000)
    assert cluster(**options).summary["llm"]["asked"] == 40
    assert len(engine.of("predictor")) == 20


@pytest.fixture
def trial_batches(engine, trials_in_process, monkeypatch):
    """For each batch of trials: how many, the GPUs of each, and how often the engines had been released by then."""
    run_trials, batches = trainer.run_trials, []

    def watched(ray_cluster, function, jobs, progress, gpus):
        batches.append((len(jobs), gpus, engine.releases))
        return run_trials(ray_cluster, function, jobs, progress, gpus)

    monkeypatch.setattr(trainer, "run_trials", watched)
    return batches


@pytest.mark.parametrize(
    ("method", "free_gpus", "expected"),
    [("dmon", 0, [(1, 1, 0), (1, 1, 1)]), ("diffusion", 0, [(1, 0, 0)]), ("diffusion", 1, [(1, 0.25, 0)])],
)
def test_engines_give_up_their_gpus_for_gnns_alone(cluster, trial_batches, monkeypatch, method, free_gpus, expected):
    monkeypatch.setattr(RayCluster, "uses_gpus", lambda *_: True)
    monkeypatch.setattr(RayCluster, "free", lambda *_: free_gpus)
    cluster(method=method, epochs=5, alpha=0.5, abstain=False)
    assert trial_batches == expected


@pytest.mark.parametrize("method", ["diffusion", "dmon"])
def test_a_repeat_trains_nothing_and_any_change_trains_again(cluster, trial_batches, tmp_path, method):
    options = {"method": method, "epochs": 5, "alpha": 0.5, "abstain": False}
    first = cluster(**options).assignments
    trial_batches.clear()
    assert cluster(**options).assignments.equals(first)
    assert trial_batches == []
    for change in ({"alpha": 0.9}, {"seed": 1}, {"query": "random"}, {"link_weight": 0.5}, {"loss": "triplet"}):
        trial_batches.clear()
        changed = cluster(**options | change).assignments
        assert trial_batches, change
        assert changed.equals(cluster(**options | change, cache=tmp_path / "other").assignments)
