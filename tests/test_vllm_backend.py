"""Run by `make test-vllm`, on vLLM's CPU build."""

import asyncio
import json

import numpy as np
import pandas as pd
import pytest

from gclr.llm.spec import load_backend
from gclr.runtime.embedded import LOOPBACK_ENVIRONMENT
from gclr.runtime.ray_cluster import WORKER_ENVIRONMENT
from tests.backend_contract import TEXTS, BackendContract, about, spec_for
from tests.helpers import SMALL_MODEL
from tests.watch import Watched

pytestmark = pytest.mark.vllm


@pytest.fixture(scope="module", autouse=True)
def small_private_engine():
    cpu_build = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_NUM_OF_RESERVED_CPU": "0"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (LOOPBACK_ENVIRONMENT | WORKER_ENVIRONMENT | cpu_build).items():
            patch.setenv(name, value)
        yield


class TestVllm(BackendContract):
    @pytest.fixture(scope="class")
    @classmethod
    def answer(cls):
        async def load():
            return load_backend(spec_for("vllm"))

        with asyncio.Runner() as runner:
            backend = runner.run(load())
            yield lambda requests: runner.run(backend.answer(requests))
            backend.close()

    def test_both_back_ends_give_nearly_the_same_probabilities(self, answer):
        questions = [about(text, ("sport", "sport news", "food", "the night sky")) for text in TEXTS]
        theirs = asyncio.run(load_backend(spec_for("transformers")).answer(questions))
        np.testing.assert_allclose(
            *(np.exp([each.value for each in rows]) for rows in (answer(questions), theirs)), atol=2e-3
        )


def test_a_whole_run_through_the_pool(topics, tmp_path):
    out = tmp_path / "run"
    options = ["-k", "3", "--encoder", "tfidf", "--model", SMALL_MODEL, "--budget", "12", "--set", "backend=vllm"]
    run = Watched("cluster", topics, *options, "--set", "trust=0.3", "--set", "members=2", "--out", out).finish()

    assert run.returncode == 0, run.stderr
    llm = json.loads((out / "summary.json").read_text())["llm"]
    assert (llm["model"]["backend"], llm["asked"], llm["engine_loads"]) == ("vllm", 12, 1)
    assert llm["calls"] >= 12 + 3
    assert llm["failed"] == 0
    assert pd.read_parquet(out / "assignments.parquet").label.nunique() == 3
    assert run.addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not run.survivors()
