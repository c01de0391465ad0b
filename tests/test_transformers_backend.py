import asyncio

import pytest

from gclr.llm.spec import load_backend
from tests.backend_contract import BackendContract, spec_for


class TestTransformers(BackendContract):
    @pytest.fixture(scope="class")
    @classmethod
    def answer(cls):
        backend = load_backend(spec_for("transformers"))
        return lambda requests: asyncio.run(backend.answer(requests))
