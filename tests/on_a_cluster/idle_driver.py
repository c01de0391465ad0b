"""A driver that leaves its pool idle until it has no engine, and then uses it again."""

import sys
import time
from pathlib import Path

import ray

from gclr.io.progress import Progress
from gclr.llm.prompt import Prompt
from gclr.llm.requests import Choose
from gclr.pipeline.engines import Engines
from gclr.runtime.ray_cluster import RayCluster
from gclr.settings import ModelSettings

address, name = sys.argv[1:]
with RayCluster(address) as ray_cluster, Engines(ray_cluster, Path("cache"), Progress()) as engines:
    model = engines.model(ModelSettings(model=name, device="gpu", pipeline_parallel=2, idle_seconds=1))
    for word in ("yes", "no"):
        print(model.choose([Choose(Prompt((f"Say {word} {word}",), "I say"), ("yes", "no"))])[0].argmax())
        while word == "yes" and ray.available_resources().get("GPU") != ray.cluster_resources().get("GPU"):
            time.sleep(0.5)
