"""When a lost call is sent again, against a scripted handle."""

from types import SimpleNamespace

import pytest
from ray.exceptions import ActorDiedError

from gclr import GclrError
from gclr.runtime import engine_client
from gclr.runtime.engine_client import EngineClient
from gclr.runtime.engine_log import root_cause


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(engine_client, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))


def client_of(answer):
    def remote(requests):
        return SimpleNamespace(result=lambda timeout_s: answer(requests))

    return EngineClient(SimpleNamespace(answer=SimpleNamespace(remote=remote)), "app", "model", None)


def test_a_call_that_is_always_lost_is_given_up():
    attempts = []

    def answer(requests):
        attempts.append(requests)
        raise ActorDiedError

    with pytest.raises(GclrError, match="failed 6 times in a row"):
        client_of(answer).answer(["poison"])
    assert len(attempts) == 6


def test_losses_do_not_count_while_other_calls_finish():
    losses = iter(range(1, 41))

    def answer(requests):
        if requests == ["unlucky"] and (loss := next(losses, None)):
            if loss % 4 == 0:
                client.answer(["other"])
            raise ActorDiedError
        return requests

    client = client_of(answer)
    assert client.answer(["unlucky"]) == ["unlucky"]
    assert next(losses, None) is None


def test_the_root_cause_is_the_first_error_and_no_warning():
    log = """(EngineCore pid=7) WARNING 01-02 [ops.py:9] ImportError: no fast kernels
(EngineCore pid=7) ERROR 01-02 [core.py:1] EngineCore failed to start.
(EngineCore pid=7) ERROR 01-02 [core.py:1]     raise ValueError(
(EngineCore pid=7) ERROR 01-02 [core.py:1] torch.OutOfMemoryError: CUDA out of memory.
(EngineCore pid=7) ERROR 01-02 [core.py:1] RuntimeError: the worker died
RuntimeError: Engine core initialization failed. See root cause above."""
    assert root_cause(log) == "torch.OutOfMemoryError: CUDA out of memory."
