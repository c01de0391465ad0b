"""A real S3 server and real Ray clusters, on loopback. Ray's worker nodes are processes with logical GPUs."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import huggingface_hub.constants
import psutil
import yaml

from gclr.runtime.embedded import PRIVATE_ENVIRONMENT

BIN = Path(sys.executable).parent
HEAD_ID = "f" * 51 + "00000"
MARK = "GCLR_TEST_SERVER"


def until(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return found


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def end(processes):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=5)


@contextlib.contextmanager
def s3_server(folder):
    """Yields the environment with which to reach it, and keeps the client from asking a cloud who it is."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    key = {"accessKey": "tests", "secretKey": secrets.token_hex(16)}
    users = [{"name": "tests", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": users}))
    options = ports | {"dir": folder, "ip": "127.0.0.1", "s3.config": folder / "s3.json", "s3.port.iceberg": 0}
    options |= {"s3": "true", "master.telemetry": "false", "master.volumeSizeLimitMB": 256, "volume.max": 40}
    command = [os.environ.get("WEED", "weed"), "server", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log, psutil.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            until(lambda: any(each.laddr.port == ports["s3.port"] for each in server.net_connections()), "S3")
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
                "AWS_ACCESS_KEY_ID": key["accessKey"],
                "AWS_SECRET_ACCESS_KEY": key["secretKey"],
                "AWS_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            end([server])


def _head_command(options):
    return [BIN / "ray", "start", "--head", *(f"--{name}={value}" for name, value in options.items())]


class LocalRay:
    def __init__(self, scratch, extra_environment):
        self.scratch, self._token = scratch, secrets.token_hex(32)
        self._port, self._dashboard_port, self._agent_port, self._client_port = free_ports(4)
        self.address = f"127.0.0.1:{self._port}"
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks the clouds' metadata addresses
        self.environment = os.environ | PRIVATE_ENVIRONMENT | extra_environment
        self.environment |= {
            "HOME": str(scratch),
            "HF_HOME": huggingface_hub.constants.HF_HOME,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(Path(__file__).with_name("stand_in")),
            "STAND_IN_LOG": str(scratch / "engines.log"),
            "RAY_TMPDIR": str(scratch),
            "RAY_AUTH_TOKEN": self._token,
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self._dashboard_port}",
            MARK: str(scratch),
        }

    def start_nodes(self, count):
        """With one CPU each, and a temporary folder of its own."""
        options = {"port": self._port, "include-dashboard": False, "dashboard-agent-listen-port": 0}
        head = _head_command(options | {"num-cpus": 1, "object-store-memory": 100_000_000})
        join = [sys.executable, Path(__file__).with_name("join.py"), self.address]
        for node in range(count):
            (own := self.scratch / str(node)).mkdir()
            self._start(join if node else head, self.environment | {"TMPDIR": str(own)}, own)

    def start_autoscaling(self):
        (self.scratch / "autoscaling.yaml").write_text(yaml.safe_dump(self._config()))
        options = {"port": self._port, "dashboard-host": "127.0.0.1", "dashboard-port": self._dashboard_port}
        options |= {"dashboard-agent-listen-port": self._agent_port, "ray-client-server-port": self._client_port}
        options |= {"num-cpus": 0, "object-store-memory": 200_000_000, "autoscaling-config": "autoscaling.yaml"}
        environment = self.environment | {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
        }
        self._start(_head_command(options), environment, self.scratch)

    def _start(self, command, environment, folder):
        with (self.scratch / "start.log").open("w+") as log:
            started = subprocess.run(command, env=environment, cwd=folder, stdout=log, stderr=log)
        assert started.returncode == 0, (self.scratch / "start.log").read_text()

    def processes(self):
        """This cluster's, and no others: those that inherited its mark, and their descendants."""
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(MARK) == str(self.scratch):
                    found |= {process, *process.children(recursive=True)}
        return found

    def listed(self, what, **wanted):
        request = urllib.request.Request(
            f"{self.environment['RAY_API_SERVER_ADDRESS']}/api/v0/{what}?limit=1000",
            headers={"Authorization": f"Bearer {self._token}"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            rows = json.load(response)["data"]["result"]["result"]
        return [row for row in rows if all(row[name] == value for name, value in wanted.items())]

    def workers(self):
        return self.listed("nodes", state="ALIVE", is_head_node=False)

    def held(self):
        """Placement groups, and actors of ours, that are not gone."""
        actors = [each["class_name"] for each in self.listed("actors") if each["state"] != "DEAD"]
        groups = [each for each in self.listed("placement_groups") if each["state"] != "REMOVED"]
        return groups + [name for name in actors if any(ours in name for ours in ("Replica", "Shard", "Janitor"))]

    def _config(self):
        def workers(gpus):
            resources = {"CPU": 1, "GPU": gpus, "object_store_memory": 100_000_000}
            return {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": 2}

        switches = ("launch_multiple", "use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check")
        commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
        return {
            "cluster_name": "tests",
            "max_workers": 4,
            "idle_timeout_minutes": 0.2,
            "provider": {
                "type": "external",
                "module": "separate_nodes.SeparateNodes",
                "gcs_address": self.address,
                "head_node_id": HEAD_ID,
                **dict.fromkeys(switches, True),
            },
            "head_node_type": "ray.head.default",
            "available_node_types": {
                "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
                "one_gpu": workers(1),
                "two_gpus": workers(2),
            },
            **{f"{name}_commands": [] for name in commands},
            **{name: {} for name in ("auth", "docker", "file_mounts")},
            **{name: [] for name in ("cluster_synced_files", "rsync_exclude", "rsync_filter")},
        }


@contextlib.contextmanager
def local_ray(extra_environment, node_count=None):
    """Without a count, it autoscales."""
    with tempfile.TemporaryDirectory(prefix="gclr-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        ray_cluster = LocalRay(Path(scratch), extra_environment)
        try:
            ray_cluster.start_nodes(node_count) if node_count else ray_cluster.start_autoscaling()
            yield ray_cluster
        finally:
            for _ in range(2):  # the autoscaler may have been starting a node
                end(ray_cluster.processes())
