"""Add a node with one CPU to the Ray at an address. `ray start` refuses to while Ray keeps to loopback."""

import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_port": None, "dashboard_agent_listen_port": 0}
parameters = RayParams(gcs_address=sys.argv[1], num_cpus=1, object_store_memory=100_000_000, **ports)
Node(parameters, head=False, shutdown_at_exit=False, spawn_reaper=False)
