import asyncio

import pytest
import torch

from gclr.llm.backends import load_backend
from gclr.views.hardware import best_device, cpu_only, device_environment
from tests.backend_contract import BackendContract, check_it_writes_with_a_surplus_token, spec_for


class TestTransformers(BackendContract):
    @pytest.fixture(scope="class")
    @classmethod
    def answer(cls):
        backend = load_backend(spec_for("transformers"))
        return lambda requests: asyncio.run(backend.answer(requests))


def test_a_tokenizer_may_be_larger_than_its_model(tmp_path):
    check_it_writes_with_a_surplus_token("transformers", tmp_path)


def test_the_cpu_setting_turns_a_macs_gpu_off_here_and_in_workers(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (best_device().type, device_environment()) == ("mps", {})
    with cpu_only():
        assert (best_device().type, device_environment()) == ("cpu", {"GCLR_CPU_ONLY": "1"})
