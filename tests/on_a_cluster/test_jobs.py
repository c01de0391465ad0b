"""The documented jobs, through `ray job submit`, on an autoscaling Ray whose head has no CPU and no GPU to give."""

import contextlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil
import pyarrow as pa
import pytest

import gclr
from gclr.io.storage import files_in, parquet_bytes, read_parquet, write_whole
from tests.helpers import SMALL_MODEL, TOPICS, topic_tables
from tests.on_a_cluster.servers import end, local_ray, until

pytestmark = pytest.mark.cluster
ROOT = Path(__file__).parents[2]
SMALL = ["--model", SMALL_MODEL, "--encoder", "tfidf"]
EVERY_NODE = [*SMALL, "--budget", "100%", "--hide-labels", "--set", "document_characters=200"]
IN_FLIGHT = 4 * 64  # prompts, for each engine


@pytest.fixture(scope="module")
def ray_cluster(s3_environment):
    with local_ray(s3_environment) as started:
        yield started


class EngineLog:
    def __init__(self, path):
        self.path = path
        path.write_text("")

    def of(self, kind):
        return [entry for entry in map(json.loads, self.path.read_text().split("\n")[:-1]) if kind in entry]

    def repeats(self):
        return sum(count - 1 for count in Counter(entry["prompt"] for entry in self.of("prompt")).values())


@pytest.fixture
def log(ray_cluster):
    return EngineLog(Path(ray_cluster.environment["STAND_IN_LOG"]))


class Job:
    """The line that docs/jobs.md gives for a command, with more options."""

    def __init__(self, ray_cluster, command, store, *options):
        line = re.search(rf"^ray job submit .* -m gclr {command} .*", (ROOT / "docs/jobs.md").read_text(), re.M)[0]
        words = [*shlex.split(line.replace("$STORE", str(store))), "--cache", str(store / "cache"), *map(str, options)]
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            words, cwd=ROOT, env=ray_cluster.environment, stdout=self._output, stderr=subprocess.STDOUT
        )

    def wait_for(self, condition, what):
        found = until(lambda: condition() or self.process.poll() is not None, what)
        assert self.process.poll() is None, self.finish()
        return found

    def finish(self, succeeds=True):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(400)
        self.process.kill()
        self._output.seek(0)
        with self._output:
            output = self._output.read()
        print(output)
        assert self.process.wait() == (0 if succeeds else 1), output
        assert "Traceback" not in output
        return " ".join(output.split())


def put_graph(store, per_topic, labelled_every=1):
    nodes, edges = topic_tables(per_topic)
    nodes = nodes.assign(text=nodes.text + " " + nodes.id, label=nodes.label.where(nodes.index % labelled_every == 0))
    for name, table in (("nodes", nodes), ("edges", edges)):
        write_whole(store / f"graph/{name}.parquet", parquet_bytes(pa.table(table)))
    return nodes


def put_codebook(store):
    write_whole(store / "learn/codebook.yaml", f"classes: [{', '.join(TOPICS)}]".encode())


def summary_of(run):
    return json.loads((run / "summary.json").read_bytes())


def assert_all_answered(run, nodes):
    table = read_parquet(run / "assignments.parquet").to_pandas()
    assert table.id.tolist() == nodes.id.tolist()
    assert table.llm_label.notna().all()
    assert (table.llm_label == nodes.label).mean() > 0.98
    assert (table.label == nodes.label).mean() > 0.98


def test_workers_go_from_none_to_two_and_back_and_a_sharded_engine_gets_its_gpus(ray_cluster, log, store):
    nodes = put_graph(store, 800)
    put_codebook(store)
    assert not ray_cluster.workers()
    job = Job(ray_cluster, "label", store, *EVERY_NODE, "--set", "tensor_parallel=2", "--set", "max_replicas=2")
    job.wait_for(lambda: len({entry["pid"] for entry in log.of("prompt")}) == 2, "two engines at work")
    assert [node["resources_total"]["GPU"] for node in ray_cluster.workers()] == [2, 2]
    listening = [link for each in ray_cluster.processes() for link in _links(each) if link.status == "LISTEN"]
    job.finish()

    assert {link.laddr.ip for link in listening} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    engines = log.of("bundles")
    assert [(each["bundles"], sorted(each["gpus"])) for each in engines] == [([{"GPU": 1}] * 2, [0, 1])] * 2
    assert len({each["node"] for each in engines}) == len({each["code"] for each in engines}) == 2
    assert not any(Path(each["code"]).is_relative_to(ROOT) for each in engines)
    assert_all_answered(store / "label", nodes)
    assert summary_of(store / "label")["llm"]["calls"] == len(log.of("prompt")) == len(nodes)
    assert files_in(store / "cache/answers", ".parquet")
    until(lambda: not ray_cluster.held() and not ray_cluster.workers(), "the workers to go")


def test_the_gpu_hours_benchmark_counts_every_shard(ray_cluster, log, store):
    put_graph(store, 240)
    put_codebook(store)
    line = re.search(r"^ray job submit .* benchmarks.gpu_hours ", (ROOT / "docs/benchmarks.md").read_text(), re.M)[0]
    options = [store / "graph", "--codebook", store / "learn/codebook.yaml", "--model", SMALL_MODEL]
    words = [*shlex.split(line), *map(str, options), "--tensor-parallel", "2"]
    job = subprocess.run(words, cwd=ROOT, env=ray_cluster.environment, capture_output=True, text=True, timeout=400)

    assert job.returncode == 0, job.stdout + job.stderr
    figures = dict(re.findall(r"^\| (.*) \| (.*) \|$", job.stdout, re.M))
    assert (figures["GPUs"], figures["Nodes asked"], len(log.of("prompt"))) == ("2", "720", 720)
    hours = 2 * 1e6 / float(figures["Nodes a second, steady state"]) / 3600
    assert float(figures["GPU-hours per million nodes asked"]) == pytest.approx(hours, rel=0.02)


def test_a_job_outlives_its_engine_and_its_nodes(ray_cluster, log, store):
    nodes = put_graph(store, 400)
    put_codebook(store)
    job = Job(ray_cluster, "label", store, *EVERY_NODE, "--set", "max_replicas=1")
    for number, whole_node in enumerate((False, True, True)):
        job.wait_for(lambda number=number: len(log.of("bundles")) > number, "an engine")
        pid = log.of("bundles")[number]["pid"]
        job.wait_for(lambda pid=pid: sum(each["pid"] == pid for each in log.of("prompt")) > 150, "some progress")
        engine = psutil.Process(pid)
        raylet = next(each for each in engine.parents() if each.name() == "raylet")
        end([raylet, *raylet.children(recursive=True)] if whole_node else [engine])
    job.finish()

    assert [each["bundles"] for each in log.of("bundles")] == [[{"GPU": 1}]] * 4
    assert len({each["node"] for each in log.of("bundles")}) >= 3
    assert_all_answered(store / "label", nodes)
    assert 0 < log.repeats() <= 3 * IN_FLIGHT
    until(lambda: not ray_cluster.held(), "the engines to go")


def test_after_sigkill_of_the_driver_another_ray_continues_from_the_output_alone(ray_cluster, log, store, tmp_path):
    nodes = put_graph(store, 400)
    put_codebook(store)
    options = [*EVERY_NODE, "--set", "max_replicas=1", "--set", "backend=vllm"]
    job = Job(ray_cluster, "label", store, *options)
    job.wait_for(lambda: len(log.of("prompt")) > 700, "some progress")
    end([each for each in ray_cluster.processes() if _words(each)[:4] == ["python", "-m", "gclr", "label"]])
    job.finish(succeeds=False)
    until(lambda: not ray_cluster.held(), "the engines to go")
    assert not (store / "label/summary.json").exists()

    def run_here(*more):
        paths = [store / "graph", "--codebook", store / "learn/codebook.yaml", "--out", store / "label"]
        command = [sys.executable, "-m", "gclr", "label", *map(str, [*paths, *options, "--cache", tmp_path, *more])]
        return subprocess.run(command, env=ray_cluster.environment, cwd=tmp_path, capture_output=True, text=True)

    assert "other input or settings" in run_here("--about", "Hobbies.").stderr
    resumed = run_here()
    assert (resumed.returncode, resumed.stderr) == (0, "")
    assert "Resuming" in resumed.stdout
    assert_all_answered(store / "label", nodes)
    assert log.repeats() <= IN_FLIGHT
    llm = summary_of(store / "label")["llm"]
    assert llm["calls"] + llm["cached"] == llm["asked"] == len(nodes)
    assert llm["cached"] >= 700 - IN_FLIGHT


def test_a_shape_that_no_node_has_fails_while_jobs_beside_it_finish(ray_cluster, log, store):
    put_graph(store, 20, labelled_every=2)
    put_codebook(store / "huge")
    put_graph(store / "huge", 20)
    huge = Job(ray_cluster, "label", store / "huge", *EVERY_NODE, "--set", "tensor_parallel=4")
    learn = Job(ray_cluster, "learn", store, *SMALL, "--steps", 1)
    gnn = ["--method", "dmon", "--set", "epochs=50", "--set", "alpha=0.1", "--set", "abstain=false"]
    cluster = Job(ray_cluster, "cluster", store, "--model", SMALL_MODEL, "-k", 3, *gnn)
    learn.finish()
    cluster.finish()
    assert "needs 4 GPUs on one node" in huge.finish(succeeds=False)

    assert len(summary_of(store / "learn")["steps"]) == 2
    assert summary_of(store / "cluster")["metrics"]["final"]["accuracy"] > 0.9
    assert summary_of(store / "cluster")["features"]["encoded"] == 60
    assert summary_of(store / "cluster")["members"]
    until(lambda: not ray_cluster.held(), "the engines to go")


def test_an_update_asks_only_about_the_new_documents(ray_cluster, log, store):
    old = put_graph(store, 40)
    options = {"model": "none", "encoder": "tfidf", "hide_labels": True, "out": str(store / "label")}
    before = gclr.label(str(store / "graph"), codebook=list(TOPICS), **options).assignments
    new = old.assign(id="new" + old.id, text=old.text + " again")
    write_whole(store / "graph/nodes.parquet", parquet_bytes(pa.table(pd.concat([old, new], ignore_index=True))))
    Job(ray_cluster, "update", store, "--model", SMALL_MODEL).finish()

    table = read_parquet(store / "updated/assignments.parquet").to_pandas()
    pd.testing.assert_frame_equal(table[: len(old)], before)
    assert table.label[len(old) :].tolist() == new.label.tolist()
    assert table.llm_label.count() == len(log.of("prompt")) == len(new) // 10


def test_a_sweep(ray_cluster, log, store):
    put_graph(store, 20)
    Job(
        ray_cluster, "sweep", store, *SMALL, "-k", 3, "--seed", 0, "--set", "alpha=0.1", "--set", "abstain=false"
    ).finish()
    assert [trial["scores"]["accuracy"] > 0.9 for trial in summary_of(store / "sweep")["trials"]] == [True] * 4
    assert len(log.of("bundles")) == 1


def test_an_idle_pool_gives_back_its_gpus_and_wakes_again(ray_cluster, log, tmp_path):
    command = [sys.executable, Path(__file__).with_name("idle_driver.py"), ray_cluster.address, SMALL_MODEL]
    driver = subprocess.run(
        command, env=ray_cluster.environment, cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert (driver.returncode, re.findall(r"^\d$", driver.stdout, re.M)) == (0, ["0", "1"]), driver.stderr
    assert [each["bundles"] for each in log.of("bundles")] == [[{"GPU": 1}] * 2] * 2


def _links(process):
    with contextlib.suppress(psutil.Error):
        return process.net_connections("tcp")
    return []


def _words(process):
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []
