"""Three Ray nodes, each with temporary and working folders of its own, and an S3 server between them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gclr
from benchmarks.generated import planted_graph
from gclr.io.storage import parquet_bytes, read_parquet, write_whole
from tests.helpers import described
from tests.on_a_cluster.servers import local_ray

pytestmark = pytest.mark.cluster
NODES, EDGES = planted_graph(nodes=6000, classes=4, words=12).tables()
SETTINGS = {"encoder": "tfidf", "budget": 200, "rounds": 2}
# They go by no shards.
ONE_TASK_AT_THIS_SIZE = {"count candidates", "sample candidates", "pick nodes", "predict some nodes", "sum answers"}


@pytest.fixture(scope="module")
def ray_cluster(s3_environment):
    with local_ray(s3_environment, 3) as started:
        yield started


@pytest.fixture
def job(ray_cluster, store, tmp_path):
    for name, table in (("nodes", NODES), ("edges", EDGES), ("answers", NODES[["id", "label"]])):
        for number, rows in enumerate(np.array_split(np.arange(len(table)), 12)):
            write_whole(
                store / f"graph/{name}/{number:02d}.parquet", parquet_bytes(pa.table(table.iloc[rows].to_dict("list")))
            )
    write_whole(store / "classes.yaml", json.dumps({"classes": described(4)}).encode())

    def run(command, *options, program=("-m", "gclr")):
        shared = [f"--set={name}={value}" for name, value in (SETTINGS | {"shard_nodes": 512}).items()]
        shared += ["--answers", store / "graph/answers", "--cache", store / "cache", "--out", store / "run"]
        words = [
            sys.executable,
            *program,
            command,
            store / "graph",
            *shared,
            *options,
            "--address",
            ray_cluster.address,
        ]
        done = subprocess.run(
            list(map(str, words)), env=ray_cluster.environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        assert not store.fs.find((store / "run/.gclr/scratch").path)
        assert not list(ray_cluster.scratch.glob("*/gclr-scratch-*"))
        summary = json.loads((store / "run/summary.json").read_bytes())
        stages = {name: each for name, each in summary["stages"].items() if name not in ONE_TASK_AT_THIS_SIZE}
        return read_parquet(store / "run/assignments.parquet").to_pandas(), stages

    return run


def test_every_node_does_a_share_of_every_stage_and_the_labels_are_those_of_one_shard(job):
    table, stages = job("cluster", "-k", 4)
    whole = gclr.cluster(NODES, EDGES, k=4, answers=NODES[["id", "label"]], **SETTINGS)
    pd.testing.assert_frame_equal(table, whole.assignments, check_exact=True)
    assert len(stages) > 15
    assert {name: len(set(each["workers"]) - {"driver"}) for name, each in stages.items()} == dict.fromkeys(stages, 3)


def test_a_worker_is_killed_in_each_stage_and_the_labels_are_the_same(job, store, tmp_path):
    (graves := tmp_path / "graves").mkdir()
    program = (Path(__file__).with_name("dying_driver.py"), graves)
    table, stages = job("label", "--codebook", store / "classes.yaml", "--hide-labels", program=program)
    whole = gclr.label(
        NODES, EDGES, codebook=described(4), hide_labels=True, answers=NODES[["id", "label"]], **SETTINGS
    )
    pd.testing.assert_frame_equal(table, whole.assignments, check_exact=True)
    assert {each.name for each in graves.iterdir()} == set(stages)
