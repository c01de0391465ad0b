"""The command, as its own process, with its own embedded Ray."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import huggingface_hub.constants
import psutil
import pytest
import ray
from ray import serve

from gclr.cli import app, main
from tests.helpers import SMALL_MODEL, run_gclr, topic_tables, write_graph
from tests.on_a_cluster.servers import until
from tests.watch import LOOPBACK, Watched

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = ["-k", "3", "--encoder", "tfidf", "--model", SMALL_MODEL]
ON_SERVE = ["--budget", "100%", "--set", "max_replicas=2"]


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gclr", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "cluster" in result.stdout
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numpy", "transformers"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no-text"], "no column 'text'"),
        (["twins"], "duplicate ids"),
        (["nowhere"], "neither a folder nor a built-in"),
        (["topics", "-k", "61"], "only 60 nodes"),
        (["topics", "-k", "many"], "valid integer"),
        (["topics", "--colour"], "--colour"),
        (["topics", "--model", "./no/such/model"], "Unknown model './no/such/model'"),
        (["topics", "--encoder", "./no/such/model"], "Unknown encoder"),
        (["topics", "--method", "magic"], "method = 'magic'"),
        (["topics", "--budget", "0.1"], "a percentage"),
        (["topics", "--budget", "101%"], "a percentage"),
        (["topics", "--set", "roundz=2"], "Unknown setting 'roundz'. Did you mean 'rounds'?"),
        (["topics", "--set", "out=elsewhere"], "Unknown setting 'out'"),
        (["topics", "--set", "templates=topics"], "no prompt template"),
        (["topics", "--config", "bad.yaml"], "Unknown setting 'colour'"),
        (["topics", "--config", "absent.yaml"], "absent.yaml"),
        (["topics", "--answers", "absent.csv"], "absent.csv does not exist"),
        (["topics", "--model", "none", "--out", "topics"], "not a gclr run"),
        (["topics", "--model", "none", "--out", "s3://me:secret@bucket/run"], "no password"),
    ],
)
def test_bad_input_is_one_line_before_any_work(arguments, cause, topics, tmp_path, monkeypatch, capsys):
    nodes, _ = topic_tables()
    write_graph(tmp_path / "no-text", nodes.drop(columns="text"))
    write_graph(tmp_path / "twins", nodes.assign(id="same"))
    (tmp_path / "bad.yaml").write_text("colour: red")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["gclr", "cluster", "--encoder", "tfidf", *arguments])
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    with pytest.raises(SystemExit) as stop:
        main()
    assert cause in stop.value.code
    assert "\n" not in stop.value.code
    assert capsys.readouterr() == ("", "")
    assert not (tmp_path / "runs").exists()


def test_learn_and_explain_print_a_documents_markup_as_text(tmp_path, monkeypatch, capsys):
    nodes, edges = topic_tables()
    nodes = nodes.assign(text="[red]\x1b[2J " + nodes.text, label=nodes.label.where(nodes.index % 2 == 0))
    write_graph(tmp_path / "notes", nodes, edges)
    monkeypatch.chdir(tmp_path)
    app(["learn", "notes", "--model", "none", "--encoder", "tfidf"], standalone_mode=False)
    assert capsys.readouterr().out.splitlines()[-1].split() == ["Graph", "model", "100.0"]
    app(["explain", "runs/learn-notes", "007"], standalone_mode=False)
    printed = capsys.readouterr().out
    assert "Label        football" in printed
    assert "[red]" in printed
    assert "\x1b" not in printed


@pytest.mark.outside
def test_the_example_runs_quietly_on_loopback_and_leaves_nothing(topics, tmp_path):
    out, home = tmp_path / "run", tmp_path / "home"
    home.mkdir()
    (scratch := tmp_path / "too long a path for the sockets of Ray".replace(" ", "-")).mkdir()
    environment = os.environ | {"HOME": str(home), "HF_HOME": huggingface_hub.constants.HF_HOME, "TMPDIR": str(scratch)}
    own = ["--method", "my_gnn:SageModularity", "--set", "templates=my_prompts", "--set", "alpha=0.2"]
    run = Watched("cluster", topics, *SMALL, *own, "--out", out, cwd=EXAMPLES, env=environment).finish()

    assert (run.returncode, run.stderr) == (0, "")
    assert any("raylet" in title for title in run.titles)
    assert run.addresses
    assert run.addresses <= LOOPBACK
    assert not run.survivors()
    assert not (home / ".ray").exists()
    assert not list(scratch.glob("gclr-*"))
    summary = json.loads((out / "summary.json").read_text())
    assert summary["metrics"]["final"]["accuracy"] > 0.95
    assert "6 calls about 6 nodes" in run.stdout
    assert "trial_" not in run.stdout
    assert run.stdout.splitlines()[-1].startswith("Final")
    assert "A library has these shelves" in run_gclr("prompt", out).stdout


@pytest.mark.outside
def test_ctrl_c_leaves_nothing(topics, tmp_path):
    run = Watched("cluster", topics, *SMALL, *ON_SERVE, "--out", tmp_path / "run")
    run.until(lambda: any("ServeReplica" in each for each in run.titles))
    os.killpg(run.process.pid, signal.SIGINT)
    run.finish()
    assert run.returncode == 130
    assert "Traceback" not in run.stderr
    assert not run.survivors()
    assert not (tmp_path / "run" / "summary.json").exists()


@pytest.mark.outside
def test_after_sigkill_a_local_runs_processes_end_within_15_seconds(topics, tmp_path):
    environment = os.environ | {"RAY_TMPDIR": str(tmp_path)}
    run = Watched("cluster", topics, *SMALL, *ON_SERVE, "--out", tmp_path / "run", env=environment)
    run.until(lambda: any("ServeReplica" in each for each in run.titles))
    assert len(run.survivors()) > 5
    run.process.kill()
    until(lambda: not run.survivors(), "its processes to end", 15)
    assert not list(tmp_path.glob("gclr-*"))


@pytest.mark.outside
@pytest.mark.usefixtures("shared_ray")
def test_an_error_on_a_worker_is_one_line(topics, tmp_path):
    (tmp_path / "encoder").mkdir()
    (tmp_path / "encoder" / "config.json").write_text("{}")
    options = ["--model", "none", "--encoder", tmp_path / "encoder", "--address", ray.get_runtime_context().gcs_address]
    run = run_gclr("cluster", topics, *options, "--out", tmp_path / "run")
    assert run.returncode == 1
    (line,) = (each for each in run.stderr.splitlines() if "core_worker.cc" not in each)  # Ray's notice of restarts
    assert "model_type" in line


def test_the_dashboard_process_finds_the_file_that_stops_metadata_look_ups(shared_ray):
    dashboards = [
        each for each in psutil.Process().children(recursive=True) if "dashboard.py" in " ".join(each.cmdline())
    ]
    assert dashboards
    for process in dashboards:
        assert Path(process.environ()["HOME"], "ray_bootstrap_config.yaml").is_file()
        assert process.environ()["RAY_USAGE_STATS_ENABLED"] == "0"


@pytest.mark.outside
def test_an_attached_run_starts_no_ray_and_its_engine_goes_even_after_sigkill(shared_ray, topics, tmp_path):
    address = ray.get_runtime_context().gcs_address
    serve.start(proxy_location="Disabled")
    run = Watched("cluster", topics, *SMALL, "--budget", "100%", "--address", address, "--out", tmp_path / "run")
    run.until(lambda: any(each.status == "RUNNING" for each in serve.status().applications.values()))
    assert serve.status().applications
    run.process.kill()
    assert not any("raylet" in title for title in run.finish().titles)
    deadline = time.monotonic() + 90
    while serve.status().applications and time.monotonic() < deadline:
        time.sleep(0.5)
    assert not serve.status().applications
