import functools
import hashlib
import http.server
import threading
import zipfile

import pyarrow as pa
import pytest

from benchmarks.loading import load_graph
from gclr import GclrError
from gclr.io.datasets.cora import Download, load_cora


def test_scipy_is_built_from_the_installed_docstrings():
    graph = load_graph("scipy")
    node = graph.ids.index("linalg.eig")
    assert len(set(graph.given_labels)) == 9
    assert graph.given_labels[node] == "linalg"
    assert "eigenvalue" in graph.texts[node]
    assert "Parameters" not in graph.texts[node]
    assert not any("by position is deprecated" in text for text in graph.texts)
    assert "linalg.eigvals" in {graph.ids[other] for other in graph.adjacency[[node]].indices}


@pytest.fixture
def mirror(tmp_path):
    """Two made-up papers in the format of Cora's source files, on a loopback server."""
    served = tmp_path / "served"
    served.mkdir()
    papers = pa.table({"id": ["7", "9"], "text": ["Title: On trees  \nAbstract: They branch. ", "Title: On nets  "]})
    with pa.ipc.new_stream(served / "text.arrow", papers.schema) as stream:
        stream.write_table(papers)
    with zipfile.ZipFile(served / "links.zip", "w") as archive:
        archive.writestr("cora/cora.content", "9\t0\t1\tNeural_Networks\n7\t1\t0\tTheory\n")
        archive.writestr("cora/cora.cites", "7\t9\n9\t7\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield (
            served,
            [
                Download(
                    f"http://127.0.0.1:{server.server_port}/{name}",
                    hashlib.sha256((served / name).read_bytes()).hexdigest(),
                )
                for name in ("text.arrow", "links.zip")
            ],
        )
        server.shutdown()


def test_cora_is_downloaded_once(mirror, tmp_path):
    served, downloads = mirror
    nodes, edges = load_cora(tmp_path, *downloads)
    assert nodes.to_pydict() == {
        "id": ["7", "9"],
        "text": ["On trees. They branch.", "On nets"],
        "label": ["Theory", "Neural Networks"],
    }
    assert edges.to_pydict() == {"src": ["7"], "dst": ["9"]}
    (served / "text.arrow").unlink()
    assert load_cora(tmp_path, *downloads)[0] == nodes


def test_a_changed_download_is_refused_and_not_kept(mirror, tmp_path):
    served, downloads = mirror
    (served / "text.arrow").write_bytes(b"something else")
    with pytest.raises(GclrError, match="SHA256"):
        load_cora(tmp_path, *downloads)
    assert not list((tmp_path / "cora").iterdir())
