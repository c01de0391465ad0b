"""Failed calls never become a finished run, and nothing is paid for twice."""

import errno
import signal
import stat
import subprocess
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import gclr
from tests.chat_server import message_of
from tests.helpers import GCLR, TOPICS, topic_tables

NODES, EDGES = topic_tables(40)
MARKED = NODES.assign(text=NODES.text + " n" + NODES.id)
OPTIONS = {
    "label": {"codebook": list(TOPICS), "hide_labels": True, "budget": 60},
    "cluster": {"k": 3, "budget": 60},
    "learn": {"steps": 2, "labels_per_class": 6, "budget": 10},
}
OUTAGES = {
    "no credit": (402, "Insufficient credits"),
    "no quota": (429, {"message": "You exceeded your quota", "code": "insufficient_quota"}),
    "no credit, as a bad request": (400, "Your credit balance is too low"),
    "revoked": (403, "Your key was disabled"),
    "down": (500, "Internal error"),
    "empty body": b"",
    "cut body": b'{"choices": [{"message": {"content": "{\\"ans',
}


@pytest.fixture
def run(server, tmp_path):
    def running(command, **chosen):
        shared = {"endpoint": server.url, "model": "served", "encoder": "tfidf", "out": tmp_path / "run"}
        return getattr(gclr, command)(MARKED, EDGES, **shared | OPTIONS[command] | chosen)

    return running


def is_about(body, node_id):
    return f" n{node_id}" in message_of(body).rpartition("Document: ")[2].partition("\n")[0]


@pytest.mark.parametrize(
    ("command", "outage"), [*(("label", each) for each in OUTAGES), ("cluster", "no quota"), ("learn", "down")]
)
def test_an_outage_stops_the_run_and_the_same_command_goes_on(run, server, tmp_path, command, outage):
    whole = run(command, out=None, cache=tmp_path / "other cache")
    server.paid.clear()
    server.trouble = lambda _: OUTAGES[outage] if len(server.paid) >= 35 else None
    with pytest.raises(gclr.GclrError, match="same command goes on") as caught:
        run(command)
    assert not (tmp_path / "run" / "summary.json").exists()
    if isinstance(OUTAGES[outage], tuple):
        assert f"status {OUTAGES[outage][0]}" in str(caught.value)
    server.trouble = lambda _: None
    resumed = run(command)
    pd.testing.assert_frame_equal(resumed.assignments, whole.assignments)
    assert resumed.codebook == whole.codebook
    assert len(server.paid) == len(set(server.paid)) == whole.summary["llm"]["calls"]


@pytest.mark.parametrize("trouble", [OUTAGES["no quota"], OUTAGES["revoked"], {"wrap": lambda _: "Sure!"}])
def test_clusters_are_not_left_with_keywords_for_names(run, server, trouble):
    server.trouble = lambda _: trouble
    with pytest.raises(gclr.GclrError, match=r"quota|disabled|'Sure!'"):
        run("cluster", budget=0)


def test_no_credit_is_not_waited_for(run, server):
    server.trouble = lambda _: OUTAGES["no quota"]
    with pytest.raises(gclr.GclrError, match="no credit left"):
        run("label")
    assert len(server.bodies) == 1


def too_slow():
    time.sleep(2)
    return b""


@pytest.mark.parametrize("command", ["label", "cluster"])
@pytest.mark.parametrize(
    "refusal",
    [lambda: (403, "flagged"), lambda: (504, "timed out"), too_slow, lambda: {"message": None}],
    ids=["moderated", "gateway", "silent", "null message"],
)
def test_a_text_that_is_refused_is_skipped_and_asked_about_again(run, server, command, refusal):
    def repeat():
        return run(command, budget="100%", timeout_seconds=1).summary["llm"]

    server.trouble = lambda body: refusal() if is_about(body, "007") else None
    for _ in range(2):
        with pytest.warns(gclr.GclrWarning, match="Skipped 1 .* '007'"):
            llm = repeat()
        assert (llm["answered"], llm["failed"], llm["skipped_ids"]) == (119, 1, ["007"])
    server.trouble = lambda _: None
    assert [repeat()[name] for name in ("calls", "answered", "skipped")] == [1, 120, 0]


@pytest.mark.parametrize("command", ["label", "cluster"])
def test_a_repeat_asks_about_the_failed_nodes_and_no_new_ones(run, server, command):
    server.trouble = lambda body: (403, "flagged") if any(is_about(body, each) for each in NODES.id[::3]) else None
    first = run(command).summary["llm"]
    assert first["rounds"] > 2
    assert first["skipped"] > 8
    assert run(command).summary["llm"]["skipped_ids"] == first["skipped_ids"]
    server.trouble = lambda _: None
    second = run(command).summary["llm"]
    assert (second["calls"], second["answered"]) == (first["skipped"], 60)


def test_a_name_that_comes_late_does_not_make_the_questions_new(run, server):
    server.trouble = lambda body: (403, "flagged") if "Topic: Baking\n" in message_of(body) else None
    assert run("cluster", method="diffusion").summary["llm"]["skipped"] == 1
    server.trouble = lambda _: None
    repeated = run("cluster", method="diffusion")
    assert repeated.summary["llm"]["calls"] == 1
    assert all(each.description.startswith("Notes on") for each in repeated.codebook.classes)


@pytest.mark.parametrize("command", ["label", "cluster"])
def test_unusable_replies_end_the_run_after_a_few(run, server, command):
    server.trouble = lambda body: {"wrap": lambda _: "I would rather not."} if "above?" in message_of(body) else None
    with pytest.raises(gclr.GclrError, match=r"none of the options: 'I would rather not\.'"):
        run(command, budget="100%")
    assert sum("above?" in each for each in server.paid) <= 8


def test_an_emptied_part_of_the_answers_is_made_again_from_the_cache(run, server, tmp_path):
    server.trouble = lambda _: OUTAGES["no credit"] if len(server.paid) >= 35 else None
    with pytest.raises(gclr.GclrError):
        run("label")
    next((tmp_path / "run").rglob("replies-*/*.parquet")).write_bytes(b"")
    server.trouble = lambda _: None
    assert run("label").summary["llm"]["answered"] == len(server.paid) == 60


def test_a_full_disk_is_named(run, server, monkeypatch):
    def full(path, _target):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        with pytest.raises(gclr.GclrError, match="No space left on device"):
            run("label")
    assert run("label").summary["llm"]["answered"] == len(server.paid) == 60


def test_the_cache_is_its_owners_alone(run, tmp_path):
    run("label", budget=3)
    modes = {stat.S_IMODE(each.stat().st_mode) for each in (tmp_path / "cache", *(tmp_path / "cache").iterdir())}
    assert modes == {0o700, 0o600}


def test_ctrl_c_does_not_wait_for_a_silent_server(server, topics, tmp_path):
    called, over = threading.Event(), threading.Event()
    server.trouble = lambda _: called.set() or (over.wait() and b"")
    options = [
        "-k",
        "3",
        "--encoder",
        "tfidf",
        "--endpoint",
        server.url,
        "--model",
        "served",
        "--out",
        tmp_path / "run",
    ]
    with subprocess.Popen(
        [*GCLR, "cluster", topics, *options],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as process:
        try:
            assert called.wait(120)
            process.send_signal(signal.SIGINT)
            assert b"Traceback" not in process.communicate(timeout=30)[1]
            assert process.returncode == 130
        finally:
            over.set()
