import gzip
import json

import networkx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from torch_geometric.data import Data

from benchmarks.loading import load_graph
from gclr import GclrError
from gclr.io.arrays import named
from gclr.io.graph import EdgeCounts
from gclr.io.readers.reading import Reading
from gclr.stages.answer_table import read_answer_table
from tests.helpers import write_graph

IDS = ["007", "NA", "12345678901234567890", "é"]
TEXTS = ['#1: a "quoted", text', "two\nlines", "'tis; so", "2024-01-02"]
NODES = pd.DataFrame({"id": IDS, "text": TEXTS, "label": ["a", "b", None, "a"]})
EDGES = pd.DataFrame({"src": IDS[:3], "dst": IDS[1:]})
WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path),
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "CSV": lambda table, path: table.rename(columns=str.title).to_csv(
        path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "csv.gz": lambda table, path: path.write_bytes(gzip.compress(table.to_csv(index=False).encode())),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_same_graph(tmp_path, ending):
    folder = tmp_path / "odd [name]*"
    folder.mkdir()
    for name, table in (("nodes", NODES), ("edges", EDGES)):
        WRITERS[ending](table, folder / f"{name}.{ending}")
    graph = load_graph(folder)
    assert (graph.ids, graph.texts, graph.given_labels) == (IDS, TEXTS, ["a", "b", None, "a"])
    assert graph.digest == load_graph(NODES, EDGES).digest


@pytest.mark.parametrize(
    "above", ["My export\n", "My export,,\n,,\n", "My export,,\n\n\n", "sep=,\n", "Of 2024, by id\n\n"]
)
def test_a_title_above_the_header_and_blank_rows_change_nothing(tmp_path, above):
    for name, table in (("nodes", NODES), ("edges", EDGES.assign(note=""))):
        header, rows = table.to_csv(index=False).split("\n", 1)
        (tmp_path / f"{name}.csv").write_text(f"{above}{header}\n\n,,\n{rows} , ,\n\n", "utf-8")
    assert load_graph(tmp_path).digest == load_graph(NODES, EDGES).digest


@pytest.mark.parametrize("layout", ["nodes/{}.csv", "nodes.parquet/part-{}.parquet", "nodes-{}.jsonl", "export_{}.tsv"])
def test_a_table_may_be_many_files(tmp_path, layout):
    for number, part in enumerate((NODES[:2], NODES[2:])):
        (file := tmp_path / layout.format(number)).parent.mkdir(exist_ok=True)
        WRITERS[file.suffix[1:]](part, file)
    source = tmp_path / "export_*.tsv" if "export" in layout else tmp_path
    assert load_graph(source, EDGES).digest == load_graph(NODES, EDGES).digest


def test_columns_may_have_any_names_and_the_text_may_be_several():
    nodes = NODES.set_axis(["DOI", "Title", "field"], axis=1).assign(abstract=["More.", None, "", "Text."], label="x")
    chosen = {"id_column": "doi", "text_columns": "title, abstract", "label_column": "field"}
    graph = load_graph(nodes, EDGES.set_axis(["Source", "Target"], axis=1), **chosen)
    assert graph.texts == [f"{TEXTS[0]}\nMore.", TEXTS[1], TEXTS[2], f"{TEXTS[3]}\nText."]
    assert (graph.given_labels, graph.edge_counts.kept) == (["a", "b", None, "a"], 3)
    renamed = load_graph(
        nodes, EDGES.set_axis(["citing", "cited"], axis=1), **chosen, source_column="citing", target_column="cited"
    )
    assert renamed.digest == graph.digest
    assert load_graph(NODES, label_column="none").given_labels is None
    with pytest.raises(GclrError, match=r"no column 'id'; it has DOI, Title.* --id-column"):
        load_graph(nodes, EDGES, id_column="id")
    with pytest.raises(GclrError, match="no column 'topic'"):
        load_graph(NODES, label_column="topic")


@pytest.mark.parametrize(
    ("ending", "written"),
    [("parquet", list), ("jsonl", list), ("csv", str), ("csv", json.dumps), ("csv", "; ".join), ("csv", "|".join)],
)
def test_links_may_be_a_column_of_lists(tmp_path, ending, written):
    lists = [[], IDS[:1] + IDS[2:3], [IDS[3]], []]
    WRITERS[ending](NODES.assign(links=[written(each) for each in lists]), tmp_path / f"nodes.{ending}")
    if written is json.dumps:  # as people write it, with the letters as they are
        (tmp_path / "nodes.csv").write_text(
            (tmp_path / "nodes.csv").read_text("utf-8").replace("\\u00e9", "é"), "utf-8"
        )
    assert load_graph(tmp_path).digest == load_graph(NODES, EDGES).digest
    assert load_graph(tmp_path, links_column="none").adjacency.nnz == 0


def test_weights_are_relative_and_the_stronger_direction_stands():
    edges = pd.concat(
        [EDGES.assign(weight=["1", " 3,0", "0"]), pd.DataFrame([("NA", "007", "5")], columns=[*EDGES, "weight"])]
    )
    graph = load_graph(NODES, edges)
    np.testing.assert_allclose(graph.adjacency.toarray()[1], [5 / 4, 0, 3 / 4, 0])
    assert graph.edge_counts == EdgeCounts(kept=2, repeated=1, weightless=1)
    assert graph.digest != load_graph(NODES, EDGES[:2]).digest
    for same in (
        load_graph(NODES, EDGES.assign(weight=["1", "NA", ""])),
        load_graph(NODES, EDGES.assign(weight=7)),
        load_graph(NODES, edges, weight_column="none"),
    ):
        assert same.digest == load_graph(NODES, EDGES).digest
    for bad in ("1,200", "-1", "inf", "strong"):
        with pytest.raises(GclrError, match="weight must be a number"):
            load_graph(NODES, EDGES.assign(weight=bad))


def test_networkx_and_graphml(tmp_path):
    network = networkx.MultiDiGraph()
    network.add_nodes_from(
        (row.pop("id"), {k: v for k, v in row.items() if pd.notna(v)}) for row in NODES.to_dict("records")
    )
    network.add_weighted_edges_from(EDGES.assign(weight=[1.0, 2.0, 3.0]).itertuples(index=False))
    networkx.write_graphml(network, tmp_path / "graph.graphml")
    expected = load_graph(NODES, EDGES.assign(weight=[1, 2, 3])).digest
    assert load_graph(network).digest == load_graph(tmp_path / "graph.graphml").digest == expected
    (tmp_path / "graph.graphml").write_text("<graphml>")
    with pytest.raises(GclrError, match="as GraphML"):
        load_graph(tmp_path / "graph.graphml")


def test_a_data_frame_may_mix_numbers_and_text():
    nodes = pd.DataFrame({"id": [1, "b", 12345678901234567890123], "text": ["x", 5, None]})
    graph = load_graph(nodes, pd.DataFrame({"src": [1.0, np.nan], "dst": [" b", "b"]}))
    assert (graph.ids, graph.texts) == (["1", "b", "12345678901234567890123"], ["x", "5", ""])
    assert graph.edge_counts == EdgeCounts(kept=1, unknown_id=1)


def test_numbers_in_one_table_match_text_in_the_other(tmp_path):
    rows = [{"id": 1, "text": "x"}, {"id": 12345678901234567890, "text": "y"}]
    (tmp_path / "nodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "edges.csv").write_text("src,dst\n1,12345678901234567890\n")
    assert load_graph(tmp_path).edge_counts == EdgeCounts(kept=1)


def test_odd_edges_are_dropped_and_counted():
    edges = pd.DataFrame([("007", "NA"), ("NA", "007"), ("NA", "NA"), ("007", "ghost")], columns=["src", "dst"])
    graph = load_graph(NODES, edges)
    assert graph.edge_counts == EdgeCounts(kept=1, unknown_id=1, self_loops=1, repeated=1)
    assert graph.adjacency.toarray().tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0] * 4, [0] * 4]
    assert "1 to unknown ids" in graph.describe()


@pytest.mark.parametrize("content", [None, "", "src,dst\n"])
def test_a_graph_may_have_no_edges(tmp_path, content):
    write_graph(tmp_path, NODES)
    if content is not None:
        (tmp_path / "edges.csv").write_text(content)
    assert load_graph(tmp_path).adjacency.nnz == 0


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        (NODES.drop(columns="text"), None, "no column 'text'"),
        (NODES, EDGES.rename(columns={"dst": "to"}), "no column 'dst'"),
        (NODES.assign(id=["a", "b", "a", "c"]), None, "duplicate ids.*'a'"),
        (NODES.assign(id=["a", None, "b", "c"]), None, "Row 2 .* has no id"),
        (NODES, EDGES.assign(src=["ghost", "ghoul", "wraith"]), "No edge joins two node ids.*'ghost'"),
        (NODES.head(1), None, "1 rows"),
        (NODES.assign(embedding=[[1.0], [1.0, 2.0], [1.0], [1.0]]), None, "embedding"),
        (NODES.assign(embedding=[[1.0], [np.nan], [1.0], [1.0]]), None, "embedding"),
        (NODES.assign(embedding=[[1.0], None, [1.0], [1.0]]), None, "embedding"),
    ],
)
def test_bad_tables_name_the_cause(nodes, edges, cause):
    with pytest.raises(GclrError, match=cause):
        load_graph(nodes, edges)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("nodes.jsonl", b"{}", "keep one nodes table"),
        ("edges.xls", b"", "save it as one of"),
        ("edges.xlsx", b"", "as a workbook"),
        ("edges.parquet", b"not parquet", "Cannot read .*edges.parquet"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, cause):
    write_graph(tmp_path, NODES)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(GclrError, match=cause):
        load_graph(tmp_path)


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_embeddings_are_read(tmp_path, ending):
    vectors = [[0.5, -1.0], [2.0, 3.0], [0.0, 1e-3], [4.0, 5.0]]
    WRITERS[ending](NODES.assign(embedding=vectors), tmp_path / f"nodes.{ending}")
    np.testing.assert_allclose((graph := load_graph(tmp_path)).column("embedding", graph.nodes), vectors, rtol=1e-6)


def test_arrow_tables_and_pyg_data():
    data = Data(x=torch.eye(4), edge_index=torch.tensor([[0, 1, 2], [1, 2, 3]]), text=TEXTS, id=IDS)
    graph, from_arrow = load_graph(data), load_graph(pa.table(NODES), pa.table(EDGES))
    assert (graph.ids, graph.texts) == (from_arrow.ids, from_arrow.texts)
    assert (graph.adjacency != from_arrow.adjacency).nnz == 0
    np.testing.assert_array_equal(graph.column("embedding", graph.nodes), np.eye(4))


def test_an_answers_table_may_be_partial_but_not_contradictory(tmp_path):
    path = tmp_path / "answers.csv"
    path.write_text("ID,Label\n007, x \nNA,\nghost,y\n007,x\n")
    graph = load_graph(NODES)

    def read():
        return read_answer_table(graph.stages, str(path), graph.sharded, graph.by_id, Reading())

    table = read()
    assert named(table.labels.take(graph.nodes)["label"], table.names).to_pylist() == ["x", None, None, None]
    assert table.unknown_ids == 1
    for content, cause in (("id,label\n007,x\n007,y\n", "two labels"), ("id,label\nghost,x\n", "No row")):
        path.write_text(content)
        with pytest.raises(GclrError, match=cause):
            read()


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_only_folders_inside_a_table_make_columns(tmp_path, ending):
    (above := tmp_path / "label=v2").mkdir()
    WRITERS[ending](NODES, above / f"nodes.{ending}")
    assert load_graph(above).given_labels == ["a", "b", None, "a"]
    for label, rows in NODES.groupby("label"):
        (part := tmp_path / "parted" / "nodes" / f"label={label}").mkdir(parents=True)
        WRITERS[ending](rows.drop(columns="label"), part / f"0.{ending}")
    assert load_graph(tmp_path / "parted").given_labels == ["a", "a", "b"]
