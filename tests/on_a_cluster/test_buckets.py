"""Input, output and caches in a real S3 server."""

import pickle
import time

import pandas as pd
import pyarrow as pa
import pytest

import gclr
from benchmarks.loading import load_graph
from gclr.io.caches import open_store
from gclr.io.storage import parquet_bytes, write_whole
from gclr.run.folder import SUMMARY, RunFolder
from gclr.run.lock import FolderLock
from gclr.settings.locations import locate
from tests.helpers import TOPICS, topic_tables

pytestmark = pytest.mark.cluster
NODES, EDGES = topic_tables()


def test_a_folder_of_parts_and_a_csv_give_the_same_graph(store):
    folder = store / "odd name+%41"
    for number, part in enumerate((NODES[:25], NODES[25:])):
        write_whole(folder / f"nodes.parquet/part-{number}.parquet", parquet_bytes(pa.table(part.to_dict("list"))))
    write_whole(folder / "edges.csv", EDGES.to_csv(index=False).encode())
    assert load_graph(f"{folder}/").digest == load_graph(NODES, EDGES).digest


def test_a_run_in_a_bucket_follows_a_folders_rules(store, engine):
    write_whole(store / "classes.yaml", f"classes: [{', '.join(TOPICS)}]".encode())
    options = {"codebook": str(store / "classes.yaml"), "encoder": "tfidf", "budget": 20, "hide_labels": True}

    def label(out, **chosen):
        return gclr.label(NODES, EDGES, out=str(store / out), cache=str(store / "cache"), **options | chosen)

    first = label("run")
    for repeat in (label("run"), label("elsewhere"), label("run", overwrite=True)):
        pd.testing.assert_frame_equal(repeat.assignments, first.assignments)
    assert len(engine.requests) == 20
    assert gclr.explain(str(store / "run"), "007").label == "football"
    with pytest.raises(gclr.GclrError, match="other input or settings"):
        label("run", budget=21)
    write_whole(store / "run/codebook.yaml", b"mine")
    with pytest.raises(gclr.GclrError, match="edited"):
        label("run", budget=21, overwrite=True)
    assert (store / "run/codebook.yaml").read_bytes() == b"mine"


def test_two_jobs_add_to_one_cache(store):
    one, other = open_store(store, "answers"), open_store(store, "answers")
    one.put({"a" * 64: b"1"})
    pickle.loads(pickle.dumps(other)).put({"b" * 64: b"\0\xff"})
    other.refresh()
    assert other.get(["b" * 64]) == {"b" * 64: b"\0\xff"}
    assert open_store(store, "answers").get([each * 64 for each in "abc"]) == {"a" * 64: b"1", "b" * 64: b"\0\xff"}


def test_a_live_run_keeps_others_out_and_a_dead_one_does_not(store):
    holder = RunFolder(store, "a", (), False)
    with FolderLock(store) as lock, holder.claimed(lock):
        with pytest.raises(gclr.GclrError, match="Another gclr run"), RunFolder(store, "a", (), False).claimed():
            pass
        for _ in range(2):  # the holder may have been writing at that moment
            write_whole(store / ".gclr/lock", b"of a run that took over, and died")
            time.sleep(0.5)
        with RunFolder(store, "a", (), False).claimed(), pytest.raises(gclr.GclrError, match="Another gclr run"):
            holder.write({SUMMARY: b"{}"})
    assert not (store / SUMMARY).exists()


@pytest.mark.parametrize(
    ("graph", "out", "cause"),
    [
        ("s3://tests/nothing-here", None, "neither a folder"),
        ("s3://no-such-bucket/graph", None, "no-such-bucket"),
        (NODES, "s3://x/run", "Cannot use s3://x/run"),
        ("carrier://pigeon/graph", None, "Cannot use carrier://pigeon"),
    ],
)
def test_a_bad_uri_names_its_cause(s3_environment, graph, out, cause):
    with pytest.raises(gclr.GclrError, match=cause):
        gclr.cluster(graph, out=out, k=3, encoder="tfidf", model="none")


def test_a_uri_may_carry_its_server(store, s3_environment):
    server = s3_environment["AWS_ENDPOINT_URL"].removeprefix("http://")
    write_whole(locate(f"{store}?endpoint_override={server}&scheme=http") / "file", b"here")
    assert (store / "file").read_bytes() == b"here"
