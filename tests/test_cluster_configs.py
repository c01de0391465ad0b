"""cluster.yaml as Ray would use it, with its own defaults filled in; and the files in jobs/."""

import shlex
from pathlib import Path

import pytest
import ray
import yaml
from ray._private.runtime_env.packaging import _get_excludes
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from typer.main import get_command

from gclr.cli import app
from gclr.settings import ClusterSettings, LabelSettings, LearnSettings, load_settings, read_yaml

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def config():
    prepared = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(prepared)
    return prepared


def test_a_cpu_head_and_gpu_workers_from_zero(config):
    workers = dict(config["available_node_types"])
    head = workers.pop(config["head_node_type"])
    assert "GPU" not in head["resources"]
    assert "InstanceMarketOptions" not in head["node_config"]
    assert {1, 4} <= {each["resources"].get("GPU") for each in workers.values()}
    assert {each["min_workers"] for each in workers.values()} == {0}
    assert {each["node_config"]["InstanceMarketOptions"]["MarketType"] for each in workers.values()} == {"spot"}
    assert config["max_workers"] == sum(each["max_workers"] for each in workers.values())
    assert config["idle_timeout_minutes"] <= 5
    assert config["provider"]["cache_stopped_nodes"] is False
    assert all((ROOT / local).exists() for local in config["file_mounts"].values())


def test_the_autoscaler_finds_an_image_for_every_kind_of_node(config):
    autoscaling = AutoscalingConfig(config, skip_content_hash=True)
    images = {kind: autoscaling.get_docker_config(kind)["image"] for kind in config["available_node_types"]}
    assert all(f":{ray.__version__}-" in image for image in images.values())
    assert images["one_gpu"] == images["four_gpus"]
    assert images["one_gpu"].endswith("-cu130")
    assert f"FROM {images['one_gpu']}\n" in (ROOT / "jobs" / "Dockerfile").read_text()


def test_it_is_closed_and_silent(config):
    commands = {name: " ".join(lines) for name, lines in config.items() if name.endswith("_commands")}
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in commands["head_start_ray_commands"]
    assert not any("0.0.0.0" in line or "ray-wheels" in line for line in commands.values())
    for node in ("head", "worker"):
        assert "--disable-usage-stats" in commands[f"{node}_start_ray_commands"]
        assert "RAY_USAGE_STATS_REPORT_URL=disabled" in commands[f"{node}_setup_commands"]
        assert "GCLR_CACHE=s3://" in commands[f"{node}_setup_commands"]
    # Without these, Ray opens SSH to everyone and gives the head full rights.
    assert all(each["node_config"]["SecurityGroupIds"] for each in config["available_node_types"].values())
    roles = {
        name: each["node_config"]["IamInstanceProfile"]["Name"] for name, each in config["available_node_types"].items()
    }
    assert roles.pop(config["head_node_type"]) not in roles.values()


@pytest.mark.parametrize(
    ("name", "kind"),
    [("cluster", ClusterSettings), ("learn", LearnSettings), ("label", LabelSettings), ("update", LabelSettings)],
)
def test_a_jobs_settings_ask_for_gpus_that_are_not_there_yet(name, kind):
    codebook = {"codebook": "c.yaml"} if kind is LabelSettings else {}
    settings = load_settings(kind, ROOT / "jobs" / f"{name}.yaml", codebook)
    assert (settings.device, settings.min_replicas) == ("gpu", 0)


def test_a_job_uploads_code_and_no_data():
    is_left_out = _get_excludes(ROOT, read_yaml(ROOT / "jobs" / "runtime_env.yaml")["excludes"])
    assert not any(is_left_out(ROOT / name) for name in (".", "gclr", "gclr/cli.py", "jobs/label.yaml"))
    assert all(is_left_out(ROOT / name) for name in ("papers/nodes.csv", "runs", ".env", "tests/gclr"))


def test_the_kuberay_job_has_the_same_shape():
    job = read_yaml(ROOT / "jobs" / "rayjob.yaml")["spec"]
    ray_cluster, (_, _, _, command, *arguments) = job["rayClusterSpec"], shlex.split(job["entrypoint"])
    assert get_command(app).commands[command].make_context(command, arguments).params["out"].startswith("s3://")
    assert (ray_cluster["authOptions"], ray_cluster["enableInTreeAutoscaling"]) == ({"mode": "token"}, True)
    groups = [ray_cluster["headGroupSpec"], *ray_cluster["workerGroupSpecs"]]
    containers = [group["template"]["spec"]["containers"][0] for group in groups]
    assert [each["resources"]["limits"].get("nvidia.com/gpu") for each in containers] == [None, "1", "4"]
    assert {(group["replicas"], group["minReplicas"]) for group in groups[1:]} == {(0, 0)}
    assert all({"name": "RAY_USAGE_STATS_ENABLED", "value": "0"} in each["env"] for each in containers)
