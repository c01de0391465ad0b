"""`--endpoint`, against a scripted server on loopback. tests/test_vllm_backend.py has a real one."""

import json

import numpy as np
import pandas as pd
import pytest

import gclr
from gclr.commands.prompts import sent_prompts
from gclr.llm.completion import Token, option_log_probabilities
from tests.chat_server import KEY, SENTENCE, token
from tests.helpers import TOPICS, topic_tables

NODES, EDGES = topic_tables()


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
    assert len(server.bodies) == 40 + 1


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
        ({"finish_reason": "length", "wrap": lambda reply: reply[:14]}, "reply was cut off"),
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
        ({"batch": "folder"}, "not both"),
        ({"request_fields": "{oops"}, "request_fields"),
        ({"endpoint": "localhost:80"}, "http or https"),
        ({"endpoint": f"http://me:{KEY}@localhost"}, "no password"),
    ],
)
def test_bad_options(label, chosen, cause):
    with pytest.raises(gclr.GclrError, match=cause) as caught:
        label(**chosen)
    assert KEY not in str(caught.value)


def thinker(body, thought=1500):
    """As OpenAI documents its reasoning models: thoughts count towards the limit, and sampling is fixed."""
    if "max_tokens" in body:
        return 400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    if refused := body.keys() & {"temperature", "logprobs"}:
        return 400, f"Unsupported parameter: '{min(refused)}'"
    needed = thought if body.get("reasoning_effort") == "low" else 10 * thought
    return {"finish_reason": "length", "wrap": lambda _: ""} if body["max_completion_tokens"] < needed else None


def thinks_aloud(body):
    if "reasoning_effort" in body:
        return 400, "this model does not support thinking levels"
    if body["max_tokens"] < 500:
        return {"finish_reason": "length", "wrap": lambda _: '<think>Perhaps {"answer": "baking"}, but'}
    return {"wrap": lambda reply: f'<think>Perhaps {{"answer": "baking"}}, but no.</think>\n\n{reply}'}


def short_context(body):
    if body.get("max_tokens", 0) > 1000:
        return 400, "'max_tokens' or 'max_completion_tokens' is too large for this model's maximum context length"
    return {"finish_reason": "length", "wrap": lambda _: None} if "max_tokens" in body else None


def run_on(reply):
    return (
        reply[:-2] + ". And so on" * 30
        if "definition" in reply
        else reply
        if "answer" in reply
        else reply[:-1] + "\n" * 9
    )


PROVIDERS = {
    "thinks": thinker,
    "thinks at length": lambda body: thinker(body, 9000),
    "thinks aloud": thinks_aloud,
    "thinks in a short context": short_context,
    "fences its JSON": lambda _: {"wrap": lambda reply: f"Here it is:\n```json\n{reply}\n```"},
    "leaves an empty thought": lambda _: {"wrap": lambda reply: f"<think>\n\n</think>\n\n{reply}"},
    "runs on": lambda _: {"finish_reason": "length", "wrap": run_on},
    "ends with eos": lambda _: {"finish_reason": "eos"},
    "replies in parts": lambda _: {"wrap": lambda reply: [{"type": "thinking"}, {"type": "text", "text": reply}]},
    "takes no schema": lambda body: (400, "response_format is unavailable") if "response_format" in body else None,
    "takes no pattern": lambda body: (400, "not allowed") if "pattern" in json.dumps(body["response_format"]) else None,
    "heeds only max_tokens": lambda body: None if "max_tokens" in body else (500, "out of memory"),
    "counts only its output": lambda _: {"usage": {"completion_tokens": 3, "prompt_tokens_details": None}},
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_provider_needs_no_settings(server, provider):
    server.trouble = PROVIDERS[provider]
    result = gclr.cluster(NODES, EDGES, k=3, budget=12, endpoint=server.url, model="served", encoder="tfidf")
    assert result.assignments.label.tolist() == NODES.label.str.title().tolist()
    assert result.codebook.classes[0].description.startswith(SENTENCE)
    assert (result.summary["llm"]["answered"], result.summary["llm"]["failed"]) == (12, 0)
    assert len(server.paid) - len(set(server.paid)) <= 2


def test_a_text_that_a_local_model_could_not_have_written_is_cut_to_fit(server):
    fields = {"topic": '3D "printing"', "definition": "Things that\nare printed. " + "And so on. " * 40}
    server.trouble = lambda _: {"wrap": lambda _: json.dumps(fields)}
    result = gclr.cluster(NODES, k=2, budget=0, endpoint=server.url, model="served", encoder="tfidf")
    assert result.codebook.names[0] == "3D 'printing'"
    assert result.codebook.classes[0].description.startswith("Things that are printed. And so on. ")
    assert " And so on. Keywords" in result.codebook.classes[0].description[:215]


def test_a_prompt_that_is_cut_to_half_the_context_is_noticed(label, server):
    server.trouble = lambda _: {"prompt_tokens": 2050}
    wordy = dict.fromkeys(TOPICS, "extraordinarily " * 240)
    with pytest.raises(gclr.GclrError, match="cut the prompt short"):
        label(codebook=wordy)


def test_a_users_fields_win_and_keep_answers_apart(label, server):
    label(request_fields='{"reasoning_effort": "none", "logprobs": null, "max_completion_tokens": 77}')
    assert {(each["reasoning_effort"], each["max_completion_tokens"]) for each in server.bodies} == {("none", 77)}
    assert not any(each.keys() & {"logprobs", "max_tokens"} for each in server.bodies)
    assert label(overwrite=True).summary["llm"]["calls"] == 40


def test_another_version_of_a_model_is_asked_afresh(label, server):
    calls = [label(model_version=each, overwrite=True).summary["llm"]["calls"] for each in (None, "june", "june")]
    assert calls == [40, 40, 0]


def test_options_that_begin_alike_are_followed_to_where_they_part():
    tokens = [
        token("{", 0.5, ('{"', 0.5)),
        token('"answer":', 1),
        token(' "neural', 0.6, (' "rule', 0.2), (" null", 0.2)),
    ]
    tokens += [token(" nets", 0.7, (" coding", 0.2), (" n", 0.1)), token('"}', 1)]
    options = ["rules", "neural coding", "neural nets", "other"]
    scores = option_log_probabilities(options, 2, [Token(**each) for each in tokens])
    np.testing.assert_allclose(np.exp(scores), [0.25, 0.75 * 0.2, 0.75 * 0.8, 0], atol=1e-5)
