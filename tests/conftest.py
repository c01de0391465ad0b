from types import SimpleNamespace

import numpy as np
import pytest

from gclr.runtime.ray_cluster import RayCluster
from gclr.runtime.search import search_space
from gclr.runtime.trials import Outcome
from tests.chat_server import KEY, serving
from tests.helpers import topic_tables, write_graph
from tests.scripted_reader import ScriptedPools

pytest.register_assert_rewrite("tests.backend_contract")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GCLR_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture(scope="module")
def shared_ray():
    """One embedded Ray for a module's tests, which attach to it as they would to a running job."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        with RayCluster() as ray_cluster:
            ray_cluster.connect()
            yield ray_cluster


@pytest.fixture
def trials_in_process(monkeypatch):
    """For tests that are not about Tune, whose workers take many seconds to start."""

    def run_trials(_ray_cluster, function, jobs, _progress, gpus):
        return [Outcome(function(*job)) for job in jobs]

    def run_search(_ray_cluster, plan, trial, host, *_):
        from ray.tune.search.variant_generator import generate_variants

        random = np.random.default_rng(0)
        for _ in range(plan.sample_count):
            for _, point in generate_variants({"config": search_space(plan)}, True, random):
                list(trial(point["config"], host))
        return []

    monkeypatch.setattr("gclr.pipeline.trainer.run_trials", run_trials)
    monkeypatch.setattr("gclr.pipeline.sweep_host.run_search", run_search)


@pytest.fixture
def engine(monkeypatch):
    """A scripted model in place of the engine pool, and no Ray."""

    pools = ScriptedPools()
    monkeypatch.setattr("gclr.pipeline.engines.EnginePool", lambda _ray_cluster, spec, *_: pools.pool(spec))
    monkeypatch.setattr("gclr.pipeline.engines.LocalEngine", lambda spec, _progress: pools.pool(spec))
    monkeypatch.setattr("gclr.llm.spec.resolve_model", lambda name, _role: (name, "scripted"))
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    return pools


@pytest.fixture
def nothing_local(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("a model was looked up"))


@pytest.fixture
def server(monkeypatch, nothing_local):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("gclr.llm.endpoint.random", SimpleNamespace(uniform=lambda *_: 0.0002))  # of each pause
    with serving() as running:
        yield running


@pytest.fixture
def topics(tmp_path):
    return write_graph(tmp_path / "topics", *topic_tables())
