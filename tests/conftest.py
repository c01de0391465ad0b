import pyarrow.parquet as pq
import pytest

from gclr.runtime.ray_cluster import RayCluster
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

    def run_trials(_ray_cluster, function, jobs, _progress, gpus, on_outcome=lambda *_: None):
        outcomes = [Outcome(function(*job)) for job in jobs]
        for index, outcome in enumerate(outcomes):
            on_outcome(index, outcome)
        return outcomes

    monkeypatch.setattr("gclr.pipeline.trainer.run_trials", run_trials)


@pytest.fixture
def engine(monkeypatch):
    """A scripted model in place of the engine pool, and no Ray."""

    def stream_row_groups(groups, function, _at_once):
        return (function(pq.ParquetFile(file).read_row_group(number)) for file, number in groups)

    pools = ScriptedPools()
    monkeypatch.setattr("gclr.pipeline.engines.EnginePool", pools.pool)
    monkeypatch.setattr("gclr.pipeline.label_stream.stream_row_groups", stream_row_groups)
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
    monkeypatch.setattr("gclr.llm.endpoint._PAUSES_SECONDS", (0.001,) * 6)
    with serving() as running:
        yield running


@pytest.fixture
def topics(tmp_path):
    return write_graph(tmp_path / "topics", *topic_tables())
