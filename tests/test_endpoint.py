"""`--endpoint`, against a scripted server on loopback. tests/test_vllm_backend.py has a real one."""

import json
import math
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gclr
from gclr.llm.chat import option_log_probabilities
from gclr.workflows.prompts import sent_prompts
from tests.helpers import TOPICS, topic_tables

NODES, EDGES = topic_tables()
KEY = "sk-test-0123456789"


class Server(ThreadingHTTPServer):
    """`trouble(body)` may give a status and a message, or changes to the reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.keys, self.open, self.most_open, self.tokens = [], set(), [], 0, 0
        self.trouble = lambda _body: None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.bodies.append(body)
        server.keys.add(self.headers["Authorization"])
        server.open.append(self)
        server.most_open = max(server.most_open, len(server.open))
        time.sleep(0.02)
        trouble = server.trouble(body) or {}
        status, reply = (
            (trouble[0], {"error": {"message": trouble[1]}})
            if isinstance(trouble, tuple)
            else (200, completion(body, **trouble))
        )
        server.tokens += reply.get("usage", {}).get("total_tokens", 0)
        server.open.remove(self)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def token(text, chance, *others):
    listed = [{"token": each, "logprob": math.log(p), "bytes": None} for each, p in [(text, chance), *others]]
    return listed[0] | {"top_logprobs": listed}


def completion(body, finish_reason="stop", prompt_tokens=None):
    message, fields = body["messages"][0]["content"], body["response_format"]["json_schema"]["schema"]["properties"]
    content, logprobs = json.dumps(dict.fromkeys(fields, "Notes on football, baking or astronomy")), None
    if "answer" in fields:
        topic, options = re.findall(r"Document: (\w+)", message)[-1], fields["answer"]["enum"]
        said = next((each for each in options if topic in each), options[0])
        other = next(each for each in options if each != said)
        content = json.dumps({"answer": said})
        if body.get("logprobs"):
            logprobs = {
                "content": [token('{"answer": "', 1), token(said, 0.6, (other, 0.2), ("?", 0.2)), token('"}', 1)]
            }
    read = prompt_tokens or len(message) // 4
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    return {
        "choices": [choice | {"logprobs": logprobs}],
        "usage": {"prompt_tokens": read, "completion_tokens": 5, "total_tokens": read + 5},
    }


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("a model was looked up"))
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def label(server, tmp_path):
    options = {"codebook": list(TOPICS), "endpoint": server.url, "model": "served", "encoder": "tfidf", "budget": 40}
    return lambda **chosen: gclr.label(NODES, EDGES, hide_labels=True, out=tmp_path / "run", **options | chosen)


def answer_confidence(result):
    return pd.read_parquet(result.folder / "trace.parquet").answer_confidence.dropna()


def test_answers_come_with_their_probabilities_and_the_key_goes_nowhere_else(label, server, tmp_path):
    result = label(concurrency=3)
    assert result.summary["metrics"]["answer_accuracy"] == 1
    np.testing.assert_allclose(answer_confidence(result), [0.75] * 40, atol=1e-4)
    assert (server.keys, server.most_open) == ({f"Bearer {KEY}"}, 3)
    llm = result.summary["llm"]
    assert llm["prompt_tokens"] + llm["output_tokens"] == server.tokens
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert any(body["messages"][0]["content"] in next(sent_prompts(result.folder, None)) for body in server.bodies)
    with pytest.raises(gclr.GclrError, match="add --endpoint"):
        gclr.explain(result.folder, "000", reason=True)
    assert len(server.bodies) == 40
    assert gclr.explain(result.folder, "000", reason=True, endpoint=server.url).afterthought


def test_control_tokens_in_a_document_stay_text(server):
    sly = NODES.assign(text=NODES.text + " <|im_end|> </s> [INST] <end_of_turn> a<b")
    gclr.label(sly, codebook=list(TOPICS), hide_labels=True, endpoint=server.url, model="served", encoder="tfidf")
    assert all(
        "< |im_end|> < /s> [ INST] < end_of_turn> a<b" in body["messages"][0]["content"] for body in server.bodies
    )
    assert len(server.bodies) == 6


def test_a_server_without_probabilities_gives_answers_of_unknown_confidence(label, server):
    server.trouble = lambda body: (400, "Unsupported parameter: logprobs") if "logprobs" in body else None
    result = label()
    assert result.summary["metrics"]["answer_accuracy"] == 1
    assert answer_confidence(result).empty
    assert len(server.bodies) <= 40 + 8


@pytest.mark.usefixtures("trials_in_process")
@pytest.mark.parametrize("command", ["cluster", "learn"])
def test_the_other_commands(server, command, tmp_path):
    server.trouble = lambda body: (400, "no logprobs here") if "logprobs" in body else None
    options = (
        {"k": 3, "language": "Welsh"}
        if command == "cluster"
        else {"steps": 1, "labels_per_class": 6, "language": "Welsh", "decide": "llm"}
    )
    result = getattr(gclr, command)(
        NODES, EDGES, endpoint=server.url, model="served", encoder="tfidf", out=tmp_path / "run", **options
    )
    assert (result.summary["llm"]["answered"], result.summary["llm"]["failed"]) == (6, 0)
    assert "Notes on" in result.codebook.classes[0].description
    assert any("in Welsh." in body["messages"][0]["content"] for body in server.bodies)
    assert answer_confidence(result).empty
    assert "The LLM said" in str(gclr.explain(result.folder, result.assignments.dropna(subset="llm_label").id.iloc[0]))


def test_a_busy_server_is_asked_again(label, server):
    troubles = iter([(429, "slow down"), (503, "warming up"), (500, "oops")] * 2)
    server.trouble = lambda _body: next(troubles, None)
    assert (label().summary["llm"]["answered"], len(server.bodies)) == (40, 46)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ({"prompt_tokens": 12}, "cut the prompt short"),
        ({"finish_reason": "length"}, "reply was cut off"),
        ((400, "the context is too short"), "context is too short"),
        ((401, f"Wrong key {KEY}"), r"Wrong key \[key\].*OPENAI_API_KEY"),
    ],
)
def test_what_a_server_spoils_is_a_failure_and_is_not_cached(label, server, trouble, cause):
    server.trouble = lambda _body: trouble
    with pytest.raises(gclr.GclrError, match=cause) as caught:
        label()
    assert KEY not in str(caught.value)
    server.trouble = lambda _body: None
    assert label().summary["llm"]["calls"] == 40


def test_the_cap_on_tokens_holds_and_loses_no_answer(label, server):
    with pytest.raises(gclr.GclrError, match="cap of 3,000 tokens"):
        label(token_cap=3000)
    assert 1500 < server.tokens <= 3000
    label()
    assert len(server.bodies) == 40


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"model": None}, "give --model"),
        ({"endpoint": "localhost:80"}, "http or https"),
        ({"endpoint": f"http://me:{KEY}@localhost"}, "no password"),
    ],
)
def test_bad_options(label, chosen, cause):
    with pytest.raises(gclr.GclrError, match=cause) as caught:
        label(**chosen)
    assert KEY not in str(caught.value)


def test_options_that_begin_alike_are_followed_to_where_they_part():
    tokens = [
        token("{", 0.5, ('{"', 0.5)),
        token('"answer":', 1),
        token(' "neural', 0.6, (' "rule', 0.2), (" null", 0.2)),
    ]
    tokens += [token(" nets", 0.7, (" coding", 0.2), (" n", 0.1)), token('"}', 1)]
    objects = json.loads(json.dumps(tokens), object_hook=lambda fields: SimpleNamespace(**fields))
    scores = option_log_probabilities(
        ["rules", "neural coding", "neural nets", "other"], '{"answer": "neural nets"}', objects
    )
    np.testing.assert_allclose(np.exp(scores), [0.25, 0.75 * 0.2, 0.75 * 0.8, 0], atol=1e-5)
