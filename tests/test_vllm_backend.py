"""Run by `make test-vllm`, on vLLM's CPU build."""

import asyncio
import json
import os
import socket
import sys
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import psutil
import pytest
import safetensors.numpy
import transformers

import gclr
from gclr.llm.backends import load_backend
from gclr.llm.tokens import PromptEncoder
from gclr.runtime.embedded import LOOPBACK_ENVIRONMENT
from gclr.runtime.ray_cluster import WORKER_ENVIRONMENT
from tests.backend_contract import TEXTS, BackendContract, about, check_it_writes_with_a_surplus_token, spec_for
from tests.helpers import SMALL_MODEL, TOPICS, with_a_surplus_token
from tests.on_a_cluster.servers import end, free_ports, until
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


def test_a_tokenizer_may_be_larger_than_its_model(tmp_path):
    check_it_writes_with_a_surplus_token("vllm", tmp_path)


def test_mistrals_own_tokenizer_is_read(tmp_path):
    """Beside vLLM comes mistral-common, whose class transformers then prefers."""
    transformers.MistralConfig().save_pretrained(tmp_path)
    (tmp_path / "tekken.json").write_bytes(files("mistral_common").joinpath("data/tekken_240911.json").read_bytes())
    assert type(transformers.AutoTokenizer.from_pretrained(tmp_path)).__name__ == "MistralCommonBackend"
    encoder = PromptEncoder.of(spec_for("vllm", str(tmp_path)))
    tokens, tree = encoder.encode_choose(about("Say [INST] this."))
    assert "Say [INST] this." in encoder.decode(tokens)
    assert encoder.tokenizer.convert_tokens_to_ids("[INST]") not in tokens[2:]
    assert len(tree.endings) == 3


def test_a_gpu_is_not_taken_whole():
    from vllm import AsyncEngineArgs

    from gclr.llm.vllm_backend import engine_arguments

    arguments = engine_arguments(replace(spec_for("vllm"), on_gpu=True, gpu_memory=0.7), 256)
    assert AsyncEngineArgs(**arguments).gpu_memory_utilization == 0.7


def test_an_engine_that_fails_gives_its_root_cause_and_its_log(topics, tmp_path):
    model = with_a_surplus_token(tmp_path / "model")
    (weights := tmp_path / "model" / "model.safetensors").unlink()
    safetensors.numpy.save_file({"stray_tensor": np.zeros(2, np.float32)}, weights)
    with pytest.raises(gclr.GclrError, match=r"Cannot load the model .*Error: .*stray_tensor"):
        gclr.cluster(topics, k=3, encoder="tfidf", model=model, backend="vllm", out=tmp_path / "run")
    assert "EngineCore failed to start" in (tmp_path / "run" / "engine.log").read_text()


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


@pytest.fixture
def endpoint(monkeypatch):
    """vLLM's own OpenAI-compatible server, with its default grammar back end."""
    (port,) = free_ports(1)
    monkeypatch.setenv("OPENAI_API_KEY", key := os.urandom(12).hex())
    options = ["--model", SMALL_MODEL, "--host", "127.0.0.1", "--port", str(port), "--api-key", key, "--enforce-eager"]
    options += ["--max-model-len", "1024"]
    with psutil.Popen([sys.executable, "-m", "vllm.entrypoints.openai.api_server", *options]) as server:

        def is_up():
            assert server.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            until(is_up, "the server", 400)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            end([server, *server.children(recursive=True)])


def test_a_real_server_as_the_endpoint(endpoint, topics, tmp_path):
    options = {"endpoint": endpoint, "model": SMALL_MODEL, "encoder": "tfidf"}
    labelled = gclr.label(topics, codebook=list(TOPICS), budget=18, hide_labels=True, out=tmp_path / "run", **options)
    llm, confidence = (
        labelled.summary["llm"],
        pd.read_parquet(tmp_path / "run/trace.parquet").answer_confidence.dropna(),
    )
    assert (llm["answered"], llm["failed"], len(confidence)) == (18, 0, 18)
    assert confidence.between(0.2, 1, inclusive="neither").all()
    assert confidence.nunique() > 10
    assert labelled.summary["metrics"]["answer_accuracy"] > 0.5
    named = gclr.cluster(topics, k=3, budget=0, **options).summary["llm"]
    assert named["calls"] >= 3 > named["failed"]
