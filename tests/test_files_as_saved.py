"""Files as people and their programs save them: each gives the clean file's graph, a note, or an error."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.loading import load_graph
from gclr import GclrError
from gclr.io.arrays import named
from gclr.io.readers.labels import load_codebook
from gclr.io.readers.reading import Reading
from gclr.settings import InMemory
from gclr.stages.answer_table import read_answer_table

TEXTS = ["The café’s menu, at €5", "Müller said “no”", "plain words", 'a 27" screen']
NODES = pd.DataFrame({"id": list("abcd"), "text": TEXTS, "label": ["x", "y", None, "x"]})
EDGES = pd.DataFrame({"src": list("abc"), "dst": list("bcd")})
CSV = NODES.to_csv(index=False)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def load(notes):
    def loading(source, edges=None, classes=(), **columns):
        reading = Reading(columns.get("encoding"), notes.append, classes)
        return load_graph(source, edges, reading, **columns)

    return loading


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        elif name.endswith(".parquet"):
            content.to_parquet(folder / name)
        else:
            content.to_csv(folder / name, index=False)
    return folder


SAVED = {
    "Windows-1252": CSV.encode("cp1252"),
    "Excel's Unicode text": NODES.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "mixed line ends": CSV.replace("\n", "\r\n", 2).replace("words,\n", "words,\r"),
    "a line of spaces": CSV.replace("\nb,", "\n   \nb,"),
    "a space after the separator": "".join(
        ", ".join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n" for row in csv.reader(CSV.splitlines())
    ),
    "a trailing separator": CSV.replace("\n", ",\n").replace("label,", "label"),
    "no empty last cells": CSV.replace("words,", "words"),
}


@pytest.mark.parametrize("way", SAVED)
def test_it_gives_the_clean_graph(load, tmp_path, way):
    assert load(write(tmp_path, {"nodes.csv": SAVED[way]})).digest == load(NODES).digest


def test_an_encoding_is_found_far_down_is_named_and_can_be_overridden(load, notes, tmp_path):
    plain = "id,text\n" + "".join(f"{row},some plain words\n" for row in range(20_000))
    for encoding in ("utf-8", "cp1252"):
        assert load(write(tmp_path, {"nodes.csv": f"{plain}z,café\n".encode(encoding)})).texts[-1] == "café"
    assert notes == ["nodes.csv is not UTF-8, and was read as Windows-1252. If that is wrong, give --encoding."]
    assert load(tmp_path, encoding="cp1251").texts[-1] == "cafй"
    with pytest.raises(GclrError, match=r"nodes\.csv is not in utf-8"):
        load(tmp_path, encoding="utf-8")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text('ab ,;"\t\né', min_size=1), min_size=2, max_size=6), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, texts, separator):
    file = tmp_path_factory.mktemp("written") / "nodes.csv"
    with file.open("w", newline="", encoding="utf-8") as opened:
        csv.writer(opened, delimiter=separator).writerows(
            [("id", "text", "more"), *((n, t, "z") for n, t in enumerate(texts))]
        )
    assert load_graph(file).texts == texts


@pytest.mark.parametrize("separator", "\t;")
@pytest.mark.parametrize("later", ['a monitor of 27"', "no closing mark", '"Why" is the question'])
def test_an_unquoted_table_keeps_its_rows_and_quotation_marks(load, tmp_path, separator, later):
    texts = ["first", '"Opens with a mark', *["between"] * 8, later, "last"]
    lines = "".join(f"{row}{separator}{text}{separator}\r\n" for row, text in enumerate(texts))
    assert load(write(tmp_path, {"nodes.txt": f"id{separator}text\r\n{lines}"})).texts == texts


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,text\n1,one\n2,two, unquoted\n", "Line 3 of nodes.csv has 3 cells"),
        ("id,text\n1,one\nand its second line\n2,two\n", "Line 3 of nodes.csv has 1 cells"),
        ('id,text\n1,"a, b"\n2,"cut, off\n', "Line 3 of nodes.csv opens a quotation"),
        ("id,body,kind\n1,one,text\n2,two,text\n", "no column 'text'; it has id, body, kind"),
        ("id,text,label,label\n1,one,a,b\n2,two,a,b\n", "2 columns called 'label'"),
        ("text,links\none,1\ntwo,0\n", "lacks a column 'id', which its links need"),
    ],
)
def test_what_is_ambiguous_is_refused(load, tmp_path, content, cause):
    with pytest.raises(GclrError, match=cause):
        load(write(tmp_path, {"nodes.csv": content}))


@pytest.mark.parametrize(
    "names",
    [("nodes.csv", "nodes-2.csv"), ("nodes/a.parquet", "nodes/b.csv"), ("nodes/a.csv", "nodes/b.csv")],
)
def test_all_parts_are_read_whatever_columns_each_has(load, tmp_path, names):
    graph = load(write(tmp_path, {names[0]: NODES[:2][["text", "id"]], names[1]: NODES[2:]}))
    assert (graph.ids, graph.texts, graph.given_labels) == (list("abcd"), TEXTS, [None, None, None, "x"])


def test_tables_that_are_passed_over_are_named(load, notes, tmp_path):
    write(tmp_path, {"nodes.csv": NODES, "edges (1).csv": EDGES, "README.txt": "Notes."})
    assert (load(tmp_path).edge_counts.kept, notes) == (3, [])
    write(tmp_path, {"edges.csv": EDGES[:1], "links.csv": EDGES})
    assert load(tmp_path).edge_counts.kept == 1
    assert "edges (1).csv, links.csv." in notes.pop()
    assert load(tmp_path / "nodes.csv").edge_counts.kept == 0
    assert "edges.csv" in notes.pop()


def test_columns_of_one_name_all_give_links_and_text(load, tmp_path):
    write(tmp_path, {"nodes.csv": "id,text,text,link,link\na,one,more,b,c\nb,two,,,c\nc,three,,,\n"})
    graph = load(tmp_path, links_column="link")
    assert (graph.edge_counts.kept, graph.texts[0]) == (3, "one\nmore")


def test_a_repeated_edge_is_a_stronger_one_but_its_mirror_is_not(load):
    log = pd.concat([EDGES, EDGES[:1], EDGES[:1], EDGES[1:].rename(columns={"src": "dst", "dst": "src"})])
    np.testing.assert_allclose(load(NODES, log).adjacency.toarray()[1], np.array([3, 0, 1, 0]) * 3 / 5)
    assert load(NODES, log, weight_column="none").digest == load(NODES, EDGES).digest


@pytest.mark.parametrize("blank", ["NA", "N/A", "NULL", "nan", "-", "#N/A"])
def test_a_word_for_missing_is_no_class_unless_the_codebook_has_it(load, notes, blank):
    nodes = NODES.fillna(blank)
    assert load(nodes).given_labels == ["x", "y", None, "x"]
    assert f"{blank!r} (1 row of the nodes table) was taken as missing" in notes.pop()
    assert load(nodes, classes=["x", "y", blank]).given_labels[2] == blank
    assert "is a class of the codebook" in notes.pop()
    graph = load(nodes)
    table = read_answer_table(graph.stages, InMemory(nodes), graph.sharded, graph.by_id, Reading())
    assert named(table.labels.take(graph.nodes)["label"], table.names).to_pylist() == ["x", "y", None, "x"]


def test_whole_numbers_as_pandas_writes_them(load, tmp_path):
    nodes = NODES.assign(id=[7, 8, 10**10, 9], label=[1, 2, None, 1])
    edges = pd.DataFrame({"src": [7, 10**10, None], "dst": [8, 9, 9]})
    for source in ((nodes, edges), (write(tmp_path, {"nodes.csv": nodes, "edges.csv": edges}),)):
        graph = load(*source, classes=["1", "2"])
        assert (graph.given_labels, graph.edge_counts.kept) == (["1", "2", None, "1"], 2)
    assert load(tmp_path, classes=["1", "1.0", "2"]).given_labels == ["1.0", "2", None, "1.0"]
    both = load(NODES.assign(id=["7", "7.0", "8", "9"]), pd.DataFrame({"src": ["7.0"], "dst": ["8"]}))
    assert both.adjacency[[2]].indices.tolist() == [1]


def test_rows_without_ids_are_numbered(load, notes, tmp_path):
    graph = load(write(tmp_path, {"answers.csv": 'text\nyes, gladly\n""\n\n"two\nlines"\n'}) / "answers.csv")
    assert (graph.ids, graph.texts) == (["0", "1", "2"], ["yes, gladly", "", "two\nlines"])
    assert "numbered from 0" in notes.pop()
    assert load(NODES.assign(id="same"), id_column="none").ids == list("0123")


def test_a_workbook(load, notes, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title, rows in {
        "Papers": [["My papers"], [], ["id", "text", "label"], [1, TEXTS[0], 2.0], ["007", TEXTS[1]], [3.0, 2024]],
        "Citations": [["src", "dst"], [1, "007"]],
    }.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := tmp_path / "papers.xlsx")
    graph = load(file, file)
    assert (graph.ids, graph.texts, graph.given_labels) == (
        ["1", "007", "3"],
        [*TEXTS[:2], "2024"],
        ["2", None, None],
    )
    assert graph.edge_counts.kept == 1
    assert "the sheet 'Papers' was read, and not 'Sheet', 'Citations'" in notes[0]


def test_a_folder_of_documents(load, notes, tmp_path):
    files = {
        "2024/a.md": "# One\r\n",
        "b1.txt": TEXTS[0].encode("cp1252"),
        "c.TXT": "",
        "d.pdf": "%PDF",
        ".hidden.txt": "x",
    }
    graph = load(write(tmp_path, files))
    assert (graph.ids, graph.texts) == (["2024/a.md", "b1.txt", "c.TXT"], ["# One\n", TEXTS[0], ""])
    assert notes[0].endswith(": d.pdf.")


def test_a_codebook_as_a_table(tmp_path):
    write(tmp_path, {"classes.csv": "Name;Description\r\nNA;Nord-Amérique, Canada\r\n007;\r\n".encode("cp1252")})
    classes = load_codebook(str(tmp_path / "classes.csv"), Reading()).classes
    assert [(each.name, each.description) for each in classes] == [("NA", "Nord-Amérique, Canada"), ("007", "")]
