"""Results depend on neither the order of rows, nor files, nor shards; and a job that is cut short goes on."""

import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gclr
from benchmarks.generated import planted_graph
from gclr.io.exchange import Exchange
from gclr.io.scratch import ScratchFolder
from gclr.stages import runner
from tests.helpers import described, write_graph
from tests.scripted_reader import last_line

NODES, EDGES = planted_graph(nodes=1400, classes=4, words=12, seed=3).tables()
NODES.loc[[5, 700, 1300], "text"] = NODES.text[4]
NODES.loc[[6, 900], "text"] = ""
COMMANDS = {
    "cluster": {"k": 4, "answers": NODES[["id", "label"]], "budget": 60},
    "label": {"codebook": described(4), "answers": NODES[["id", "label"]], "budget": 60, "hide_labels": True},
    "learn": {"model": "none", "labels_per_class": 8},
}


def run(command, *graph, **chosen):
    return getattr(gclr, command)(*graph or (NODES, EDGES), encoder="tfidf", **COMMANDS[command] | chosen)


def by_id(table):
    return table.set_index("id").sort_index()


def assert_same(table, other):
    pd.testing.assert_frame_equal(by_id(table), by_id(other), check_exact=True)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return {command: run(command, out=folder / command, cache=folder / "cache") for command in COMMANDS}, folder


@pytest.fixture
def files(tmp_path):
    return write_graph(tmp_path / "graph", NODES, EDGES)


@pytest.mark.parametrize("command", COMMANDS)
def test_other_rows_files_and_shards_give_the_very_same(whole, command, tmp_path):
    nodes, edges = NODES.sample(frac=1, random_state=0), EDGES.sample(frac=1, random_state=0)
    for name, table in (("nodes", nodes), ("edges", edges.rename(columns={"src": "dst", "dst": "src"}))):
        (tmp_path / "graph" / name).mkdir(parents=True)
        for number, rows in enumerate(np.array_split(np.arange(len(table)), 3)):
            table.iloc[rows].to_parquet(tmp_path / "graph" / name / f"part-{number}.parquet", index=False)
    result = run(command, tmp_path / "graph", shard_nodes=512, out=tmp_path / "run")

    assert result.summary["stages"]["label every node"]["tasks"] == 3
    assert result.assignments.id.tolist() == nodes.id.tolist()
    assert_same(result.assignments, whole[0][command].assignments)
    assert result.codebook == whole[0][command].codebook
    assert not (tmp_path / "run/.gclr/scratch").exists()


def test_a_model_gets_the_same_questions_from_any_shards(engine, tmp_path):
    def questions(nodes, **chosen):
        engine.requests = []
        gclr.label(nodes, EDGES, codebook=described(4), encoder="tfidf", budget=40, hide_labels=True, **chosen)
        return [request.prompt for request in engine.requests]

    engine.choose = lambda request: [9 ** last_line(request, "Document: ").count(f"class{at}") for at in range(4)]
    first = questions(NODES)
    assert len(first) == 40
    assert questions(NODES[::-1], shard_nodes=512, cache=tmp_path / "other") == first


def test_a_job_that_is_killed_in_every_task_does_none_twice(whole, files, tmp_path, monkeypatch):
    done, marked, may_finish = Counter(), runner._with_a_mark, []

    def only_some(function, marks, placed):
        if not may_finish:
            raise KeyboardInterrupt
        may_finish.pop()
        done[marks, placed[0]] += 1
        return marked(function, marks, placed)

    monkeypatch.setattr(runner, "_with_a_mark", only_some)
    NODES[["id", "label"]].to_csv(tmp_path / "answers.csv", index=False)
    for attempt in range(100):  # noqa: B007
        may_finish[:] = [True] * 4  # a stage has three tasks, so jobs end at its start, in its middle and at its end
        try:
            result = run("label", files, answers=tmp_path / "answers.csv", shard_nodes=512, out=tmp_path / "run")
            break
        except KeyboardInterrupt:
            assert not (tmp_path / "run/summary.json").exists()

    assert attempt > 15
    assert set(done.values()) == {1}
    assert_same(result.assignments, whole[0]["label"].assignments)
    assert not (tmp_path / "run/.gclr/scratch").exists()


def test_a_killed_jobs_shards_do_not_serve_changed_input(files, tmp_path, monkeypatch):
    def killed(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gclr.pipeline.out.write_run", killed)
        run("cluster", files, shard_nodes=512, out=tmp_path / "run")
    assert list((tmp_path / "run/.gclr/scratch").iterdir())
    changed = NODES.assign(text=NODES.text[::-1].array)
    result = run("cluster", write_graph(files, changed), shard_nodes=512, out=tmp_path / "run", overwrite=True)
    assert_same(result.assignments, run("cluster", changed, EDGES).assignments)
    assert not (tmp_path / "run/.gclr/scratch").exists()


def test_the_next_run_removes_a_killed_ones_scratch_folder_and_no_live_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = "from gclr.io.scratch import ScratchFolder; held = ScratchFolder(); print(held.path, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        theirs = tmp_path / other.stdout.readline().decode().strip()
        with ScratchFolder():
            assert theirs.exists()
        other.kill()
    assert theirs.exists()
    with ScratchFolder() as own:
        assert list(tmp_path.glob("gclr-*")) == [own]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_run_that_is_stored_in_shards_is_read_and_corrected_like_a_small_one(whole, command, tmp_path, monkeypatch):
    small = shutil.copytree(whole[1] / command, tmp_path / "small")
    for module in ("writer", "update_writer"):
        monkeypatch.setattr(f"gclr.pipeline.{module}.MOST_NODES_IN_SINGLE_FILES", 1000)
    run(command, shard_nodes=512, out=(large := tmp_path / "large"))
    assert not (large / "trace.parquet").exists()
    names = whole[0][command].codebook.names
    pd.DataFrame({"id": ["17", "1399"], "label": names[3]}).to_csv(tmp_path / "sheet.csv", index=False)
    new, links = NODES[:600].assign(id="new" + NODES.id[:600], text=NODES.text[:600] + " more"), EDGES[:900]

    def used(folder, **chosen):
        explained = [gclr.explain(folder, node) for node in ("4", "6", "1399")]
        sheet = gclr.review(folder)
        gclr.correct(folder, tmp_path / "sheet.csv")
        gclr.merge(folder, names[:2], name="Both")
        gclr.split(folder, "Both")
        corrected = gclr.rename(folder, names[2], "Mine").assignments
        assigned = gclr.assign(folder, new, links.assign(src="new" + links.src), **chosen)
        grown = pd.concat([new, NODES[17:19].assign(text="class1w0 class1w1")])[["id", "text"]]
        updated = gclr.update(folder, grown, links.assign(src="new" + links.src), model="none", **chosen)
        explained += [gclr.explain(folder, "17"), *(gclr.explain(updated, node) for node in ("18", "new5", "1399"))]
        return explained, sheet, corrected, assigned, updated.assignments, gclr.export(updated, NODES[20:])

    (explained, *tables), (expected, *others) = used(large, shard_nodes=512), used(small)
    assert list(map(str, explained)) == list(map(str, expected))
    for table, other in zip(tables, others, strict=True):
        pd.testing.assert_frame_equal(table, other)


def test_commands_leave_out_the_slow_imports_that_they_do_not_need(topics, tmp_path):
    def imported(*words):
        job = subprocess.run([sys.executable, "-X", "importtime", "-m", "gclr", *words], capture_output=True, text=True)
        assert job.returncode == 0
        return {line.split("|")[-1].strip() for line in job.stderr.splitlines()} & {"ray", "torch", "sklearn"}

    assert imported("cluster", topics, "--encoder", "tfidf", "--model", "none", "--out", tmp_path / "run") == {
        "sklearn"
    }
    assert not imported("rename", tmp_path / "run", "0", "Mine")


def test_partitions_without_rows_take_next_to_no_disk(tmp_path):
    table = pa.table({"text": pa.array(map(str, range(20_000)), pa.large_string())})
    exchange = Exchange(tmp_path, 100, table.schema)
    exchange.write("one", table, np.full(len(table), 50))

    assert exchange.filled().read(0, 99) == table
    assert (tmp_path / "one.arrow").stat().st_size < 1.2 * table.nbytes
