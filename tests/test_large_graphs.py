"""What keeps memory linear, at small sizes: blocks and samples must give what the whole would."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA

import gclr
from benchmarks.generated import planted_graph
from benchmarks.loading import load_graph, views_of
from gclr.clustering.gnn.network import GraphTensors
from gclr.evidence.beliefs import Beliefs
from gclr.evidence.table import Evidence
from gclr.io.readers.graph_tables import MOST_ROWS
from gclr.methods.gclr.ensemble import Member
from gclr.methods.gclr.finetune import Lesson, fine_tune
from gclr.methods.gclr.metrics import contingency, label_scores
from gclr.views import linalg
from tests.helpers import classes_of, topic_tables, trained, write_graph


@pytest.fixture(scope="module")
def planted():
    graph = planted_graph(nodes=4000, classes=4, links_per_node=5, seed=2)
    return graph, views_of(graph)


def test_texts_come_back_as_they_were():
    written = ["", "naïve 東京 🙂", " \n\t", "a\0b\r\n", "x" * 100]
    graph = load_graph(pd.DataFrame({"id": list("abcde"), "text": written}))
    assert graph.texts == written
    assert graph.column("has_text", graph.nodes).tolist() == [False, True, False, True, True]


def test_beliefs_keep_the_likeliest_classes():
    random = np.random.default_rng(0)
    dense, links = random.dirichlet(np.ones(30), 50).astype(np.float32), random.random((50, 50))
    beliefs = Beliefs.collect(dense.__getitem__, 50, 30, kept=5)
    kept = np.where(dense >= np.sort(dense)[:, [-5]], dense, 0)
    np.testing.assert_array_equal(beliefs[:], kept)
    mixed = 0.6 * kept + 0.4 * (links @ kept) / links.sum(1, keepdims=True)
    np.testing.assert_allclose(
        beliefs.with_neighbours(sp.csr_array(links), beliefs, 0.4).probabilities, -np.sort(-mixed)[:, :5], 1e-5
    )


@pytest.mark.parametrize("count", [3, 8])
def test_components_by_blocks_match_scikit_learn(count):
    matrix = (np.random.default_rng(0).standard_normal((70_000, 8)) * np.arange(1, 9) + 5).astype(np.float32)
    assert len(linalg.row_blocks(*matrix.shape)) > 1
    centre, axes = linalg.principal_axes(matrix, count)
    np.testing.assert_allclose(
        np.abs((matrix - centre) @ axes), np.abs(PCA(count).fit_transform(matrix.astype(float))), atol=1e-3
    )


@pytest.mark.usefixtures("trials_in_process")
@pytest.mark.parametrize("learner", [{}, {"members": 1}, {"members": 1, "loss": "triplet"}])
def test_samples_and_anchors_find_the_classes_as_the_whole_does(planted, monkeypatch, tmp_path, learner):
    nodes, edges = planted[0].tables()
    nodes[["id", "label"]].to_csv(tmp_path / "answers.csv", index=False)
    options = {"k": 4, "encoder": "tfidf", "answers": tmp_path / "answers.csv", "budget": "10%"} | learner
    whole = gclr.cluster(nodes, edges, **options).summary
    monkeypatch.setattr("gclr.methods.gclr.refinement._TAUGHT_NODES", 900)
    monkeypatch.setattr("gclr.views.anchors.MOST_ANCHORS", 900)
    for name in ("views.SAMPLE_NODES", "views.FITTED_NODES", "features.FITTED_NODES", "pick.STRATUM_NODES"):
        monkeypatch.setattr(f"gclr.stages.{name}", 1500)
    in_parts = gclr.cluster(nodes, edges, **options).summary
    assert bool(in_parts["members"]) == bool(learner)
    assert in_parts["metrics"]["final"]["accuracy"] > whole["metrics"]["final"]["accuracy"] - 0.02


@pytest.mark.parametrize("method", ["dmon", "dinknet"])
def test_a_gnn_learns_from_batches_alone(planted, monkeypatch, method):
    (graph, views), sizes, seen = planted, [], GraphTensors.x.func
    monkeypatch.setattr(GraphTensors.x, "func", lambda tensors: sizes.append(len(tensors)) or seen(tensors))
    start = trained(views, method, 4, epochs=100, seed=0, batch_nodes=1000)
    assert len(sizes) > 100
    assert max(sizes) <= 1000
    clusters = start.beliefs(views, start.weights).best
    assert label_scores(contingency(classes_of(graph), clusters))["nmi"] > 0.7

    asked, renumbered = np.arange(0, 4000, 20), (clusters + 1) % 4
    tuned = fine_tune(views, Lesson(start, Evidence.of(asked, renumbered[asked]), 0), Member(1, 0, 0, 99, 0))
    assert (start.beliefs(views, tuned).best == renumbered).mean() > 0.4  # from none


@pytest.mark.parametrize("ending", ["parquet", "csv"])
@pytest.mark.parametrize("what", ["nodes", "edges"])
def test_a_table_past_the_limit_is_refused_before_it_is_read_to_the_end(tmp_path, monkeypatch, what, ending):
    write_graph(tmp_path, *topic_tables())
    (tmp_path / f"{what}.csv").unlink()
    table = pd.DataFrame(dict.fromkeys(("id", "text", "src", "dst"), range(50_000)))
    getattr(table, f"to_{ending}")(tmp_path / f"{what}.{ending}", index=False)
    monkeypatch.setitem(MOST_ROWS, what, 1000)
    counted = "50,000" if ending == "parquet" else "4,096"
    with pytest.raises(gclr.GclrError, match=f"{what} table has {counted} rows or more; gclr takes up to 1,000"):
        load_graph(tmp_path)


@pytest.mark.outside
def test_reading_holds_no_more_text_than_a_file_of_it(tmp_path):
    pd.DataFrame({"id": range(30_000), "text": "word " * 2000}).to_parquet(tmp_path / "nodes.parquet")
    tracemalloc.start()
    gclr.dry_run("cluster", tmp_path, encoder="tfidf", model="none")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 10_000 / 2
