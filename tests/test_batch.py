"""`--batch`, with results written as OpenAI and `vllm run-batch` document theirs."""

import json
import random
from functools import partial

import pandas as pd
import pytest

import gclr
from gclr.llm.batch_files import BatchFiles
from tests.chat_server import SENTENCE, completion, message_of
from tests.helpers import TOPICS, run_gclr, topic_tables
from tests.test_endpoint import thinker
from tests.test_outages import EDGES, MARKED, OPTIONS, is_about

pytestmark = pytest.mark.usefixtures("nothing_local")


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def result(request, trouble):
    line = {"id": "batch_req", "custom_id": request["custom_id"], "error": None}
    if trouble == "expired":
        return line | {"response": None, "error": {"code": "batch_expired", "message": "Not done in time."}}
    if isinstance(trouble, str):
        return line | {"response": {"status_code": 400, "body": None}, "error": trouble}
    if isinstance(trouble, tuple):
        return line | {"response": {"status_code": trouble[0], "body": {"error": {"message": trouble[1]}}}}
    return line | {"response": {"status_code": 200, "body": completion(request["body"], **trouble or {})}}


def answer(file, trouble=lambda _body: None):
    """In any order."""
    lines = [result(each, what) for each in lines_of(file) if (what := trouble(each["body"])) != "missing"]
    random.Random(0).shuffle(lines)
    file.with_name(file.name.replace("requests", "results")).write_text("".join(json.dumps(x) + "\n" for x in lines))


def through_files(function, trouble=lambda _body: None, most=4):
    """The result, and the requests of each round trip."""
    trips = []
    while len(trips) <= most:
        try:
            return function(), trips
        except gclr.AnswersNeeded as waiting:
            trips.append([line for file in waiting.files for line in lines_of(file)])
            for file in waiting.files:
                answer(file, trouble)
    pytest.fail("too many round trips")


@pytest.fixture
def run(tmp_path):
    def running(command, **chosen):
        shared = {"batch": tmp_path / "batch", "model": "hosted", "encoder": "tfidf", "out": tmp_path / "run"}
        return lambda: getattr(gclr, command)(MARKED, EDGES, **shared | OPTIONS[command] | chosen)

    return running


@pytest.mark.parametrize(
    ("command", "chosen"),
    [
        ("label", {}),
        ("label", {"out": None, "context": "summary"}),
        ("cluster", {}),
        ("cluster", {"reason": True}),
        ("cluster", {"prompt": "triplet"}),
    ],
)
def test_a_run_takes_at_most_four_round_trips_and_asks_nothing_twice(run, tmp_path, command, chosen):
    finished, trips = through_files(run(command, **chosen))
    requests = [each for trip in trips for each in trip]
    assert finished.summary["llm"]["asked"] == 60
    assert len({each["custom_id"] for each in requests}) == len(requests)
    assert {(each["method"], each["url"], each["body"]["model"]) for each in requests} == {
        ("POST", "/v1/chat/completions", "hosted")
    }
    if "prompt" not in chosen:
        assert finished.assignments.label.str.lower().tolist() == MARKED.label.tolist()
    assert command == "label" or finished.codebook.classes[0].description.startswith(SENTENCE)
    from_the_cache = run(command, **chosen | {"batch": tmp_path / "other", "out": None})()
    pd.testing.assert_frame_equal(from_the_cache.assignments, finished.assignments)


@pytest.mark.usefixtures("trials_in_process")
def test_learn_explain_and_sweeps(run, tmp_path):
    learned, _ = through_files(run("learn", steps=1), most=10)
    assert SENTENCE in learned.codebook.classes[0].description
    with pytest.raises(gclr.GclrError, match="add --batch"):
        gclr.explain(learned, "000", reason=True)
    why, _ = through_files(lambda: gclr.explain(learned, "000", reason=True, batch=tmp_path / "batch"), most=1)
    assert why.afterthought == SENTENCE
    (tmp_path / "sweep.yaml").write_text("grid: {budget: [10, 20]}\nseeds: [0, 1]")
    options = {"k": 3, "batch": tmp_path / "batch", "model": "hosted", "encoder": "tfidf", "out": tmp_path / "sweep"}
    swept, _ = through_files(lambda: gclr.sweep(tmp_path / "sweep.yaml", MARKED, EDGES, **options))
    swept.raise_for_failures()


def test_what_is_missing_is_requested_again_and_what_is_refused_twice_is_skipped(run):
    once = {"001": "missing", "002": "expired", "003": (500, "oops"), "004": {"wrap": lambda _: "Hm."}}

    def trouble(body):
        if is_about(body, "005"):
            return "This text breaks our policy."
        return next((once.pop(each) for each in list(once) if is_about(body, each)), None)

    with pytest.warns(gclr.GclrWarning, match="Skipped 1 .*'005'.* breaks our policy"):
        finished, trips = through_files(run("label", budget="100%"), trouble)
    assert list(map(len, trips)) == [120, 5]
    assert finished.summary["llm"]["answered"] == 119


def test_a_batch_that_found_no_credit_is_never_given_up(run):
    for _ in range(4):
        with pytest.raises(gclr.AnswersNeeded) as caught:
            run("label", budget=5)()
        answer(caught.value.file, lambda _: (429, "insufficient_quota"))
    assert "5 requests came back without an answer" in str(caught.value)
    assert "insufficient_quota" in str(caught.value)


def test_a_model_that_thinks_and_refuses_fields(run):
    finished, _ = through_files(run("label", budget="100%"), thinker)
    assert finished.summary["llm"]["answered"] == 120


def test_a_cut_download_and_a_second_file_of_errors(run, tmp_path):
    with pytest.raises(gclr.AnswersNeeded) as caught:
        run("label", budget="100%")()
    answer(caught.value.file)
    results = tmp_path / "batch" / "results-1.jsonl"
    first, *others = results.read_bytes().splitlines(keepends=True)
    results.write_bytes(b"\xef\xbb\xbf" + b"".join(others)[:-30])
    (tmp_path / "batch" / "errors-1.jsonl").write_text(json.dumps(result(json.loads(first), (500, "fell over"))))
    with pytest.raises(gclr.AnswersNeeded, match=r"2 requests came back.*fell over.*requests-2\.jsonl"):
        run("label", budget="100%")()


def test_a_file_has_at_most_the_50_000_lines_that_providers_take(tmp_path):
    files = BatchFiles(tmp_path).write({str(number): {} for number in range(50_001)})
    assert [len(lines_of(file)) for file in files] == [50_000, 1]


def test_the_files_of_a_large_round_may_come_back_one_by_one(run, monkeypatch):
    monkeypatch.setattr("gclr.llm.batch.BatchFiles", partial(BatchFiles, most_lines=50))
    monkeypatch.setattr("gclr.llm.batch.BatchEngine.prompts_per_call", 16)
    with pytest.raises(gclr.AnswersNeeded) as caught:
        run("label", budget="100%")()
    assert [len(lines_of(file)) for file in caught.value.files] == [50, 50, 20]
    answer(caught.value.files[1])
    with pytest.raises(gclr.AnswersNeeded) as again:
        run("label", budget="100%")()
    assert again.value.files == caught.value.files[::2]


def test_the_command_exits_with_75_until_the_results_are_there(tmp_path):
    topic_tables()[0][["id", "text"]].to_csv(tmp_path / "notes.csv", index=False)
    pd.DataFrame({"name": list(TOPICS)}).to_csv(tmp_path / "classes.csv", index=False)
    command = ["label", "notes.csv", "--codebook", "classes.csv", "--encoder", "tfidf", "--batch", "b", "--model", "m"]
    waiting = run_gclr(*command, cwd=tmp_path)
    assert (waiting.returncode, waiting.stderr) == (75, "")
    assert "requests-1.jsonl" in waiting.stdout
    assert all("Topics:" in message_of(each["body"]) for each in lines_of(tmp_path / "b" / "requests-1.jsonl"))
    answer(tmp_path / "b" / "requests-1.jsonl")
    assert run_gclr(*command, cwd=tmp_path).returncode == 0
