"""Ray's provider of local nodes, but each has a temporary folder of its own, and so its own copy of a job's files."""

import os
import tempfile
from functools import partial
from unittest import mock

from ray._private import parameter
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class SeparateNodes(FakeMultiNodeProvider):
    def _create_node_with_resources_and_labels(self, *arguments):
        own = partial(parameter.RayParams, temp_dir=tempfile.mkdtemp(prefix="", dir=os.environ["RAY_TMPDIR"]))
        with self.lock, mock.patch.object(parameter, "RayParams", own):
            super()._create_node_with_resources_and_labels(*arguments)
