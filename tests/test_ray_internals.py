"""One test for each use of a private part of Ray, on a real one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import ray
from ray import serve

from gclr.runtime import private
from gclr.runtime.ray_cluster import RayCluster
from tests.on_a_cluster.servers import until
from tests.watch import LOOPBACK


def listening(*processes):
    return {link.laddr.ip for each in processes for link in each.net_connections("tcp") if link.status == "LISTEN"}


def serve_a_replica(name):
    class Replica:
        def __init__(self):
            private.listen_on_the_nodes_address()

        def __call__(self):
            return os.getpid()

    serve.start(proxy_location="Disabled")
    deployment = serve.deployment(Replica, ray_actor_options={"num_cpus": 0}, graceful_shutdown_wait_loop_s=0.1)
    return serve.run(deployment.bind(), name=name, route_prefix=None).remote().result()


def test_a_late_call_cannot_start_a_plain_ray(monkeypatch):
    private.never_start_implicitly()
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray started itself"))
    with pytest.raises(ray.exceptions.RaySystemError):
        ray.put(1)


@pytest.mark.outside
def test_a_token_that_ray_read_earlier_is_forgotten(monkeypatch):
    from ray._raylet import AuthenticationTokenLoader

    with RayCluster() as ray_cluster:
        ray_cluster.connect()
        monkeypatch.setenv("RAY_AUTH_TOKEN", "another")
        assert "another" not in str(AuthenticationTokenLoader.instance().get_token_for_http_header())
        private.forget_the_token()
        assert "another" in str(AuthenticationTokenLoader.instance().get_token_for_http_header())
        monkeypatch.undo()
        private.forget_the_token()


class TestOnOneRay:
    @pytest.fixture(scope="class", autouse=True)
    def connected(self):
        with pytest.MonkeyPatch.context() as patch, RayCluster() as ray_cluster:
            patch.delenv("RAY_ADDRESS", raising=False)
            ray_cluster.connect()
            yield

    def test_it_keeps_to_loopback_although_ray_was_imported_before(self):
        assert ray.util.get_node_ip_address() == "127.0.0.1"
        own = psutil.Process()
        assert (
            set() < listening(*(each for each in own.children() if each.name() in ("raylet", "gcs_server"))) <= LOOPBACK
        )

    def test_the_temporary_folder_holds_the_session(self):
        assert (private.temporary_folder() / "session_latest/logs").is_dir()

    def test_a_workers_log_files_hold_what_it_printed(self):
        @ray.remote(num_cpus=0)
        def printed():
            for stream in (sys.stdout, sys.stderr):
                print(f"to {stream.fileno()}", file=stream, flush=True)
            return private.log_files()

        out, err = ray.get(printed.remote())
        until(lambda: "to 1" in out.read_text() and "to 2" in err.read_text(), "the lines", 10)

    def test_a_job_runs_until_its_driver_has_gone(self):
        context = ray.get_runtime_context()
        program = "import ray, sys; ray.init(sys.argv[1]); print(ray.get_runtime_context().get_job_id())"
        other = subprocess.run([sys.executable, "-c", program, context.gcs_address], capture_output=True, text=True)
        assert other.returncode == 0, other.stderr
        assert private.is_running(context.get_job_id())
        until(lambda: not private.is_running(other.stdout.strip()), "the job to end", 20)

    def test_the_autoscalers_report_is_read(self):
        from ray.experimental.internal_kv import _internal_kv_put

        assert private.launches() == (False, None)
        _internal_kv_put("__autoscaling_status", '{"autoscaler_report": {"pending_launches": {"gpu": 1}}}')
        assert private.launches() == (True, None)

    def test_a_replica_listens_on_its_nodes_address_and_can_be_deleted_without_waiting(self):
        assert set() < listening(psutil.Process(serve_a_replica("one"))) <= LOOPBACK
        private.delete_without_waiting("one")
        assert "one" in serve.status().applications
        until(lambda: not serve.status().applications, "the application to go", 30)

    def test_serve_stops_at_once(self):
        serve.start(proxy_location="Disabled")
        controller = ray.get_actor("SERVE_CONTROLLER_ACTOR", namespace="serve")
        private.stop_serve_at_once()
        with pytest.raises(ray.exceptions.RayActorError):
            ray.get(controller.check_alive.remote())


def test_no_other_file_uses_a_private_part_of_ray():
    sources = Path(private.__file__).parents[1].rglob("*.py")
    uses = {
        each.name for each in sources if re.search(r"\bray(\.\w+)*\._|ray\.(experimental|autoscaler)", each.read_text())
    }
    assert uses == {"private.py"}
