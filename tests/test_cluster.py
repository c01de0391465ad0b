"""`gclr.cluster` on a real Ray, with real small models."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import yaml
from ray import serve

import gclr
from benchmarks.generated import planted_graph
from gclr.commands.prompts import sent_prompts
from gclr.runtime.private import temporary_folder
from tests.helpers import SMALL_MODEL, TOPICS, topic_tables

pytestmark = pytest.mark.usefixtures("shared_ray")
OFFLINE = {"encoder": "tfidf", "model": "none"}


@pytest.mark.usefixtures("trials_in_process")
def test_a_real_run_and_its_repeats(topics, tmp_path):
    options = {"k": 3, "model": SMALL_MODEL, "budget": "20%", "rounds": 2, "trust": 0.3, "members": 2}
    out = tmp_path / "run"
    first = gclr.cluster(topics, out=out, **options)

    table, summary = pd.read_parquet(out / "assignments.parquet"), json.loads((out / "summary.json").read_text())
    names = [each["name"] for each in yaml.safe_load((out / "codebook.yaml").read_text())["classes"]]
    assert " ".join(table.columns) == "id label confidence source llm_label cluster start_cluster novelty"
    assert table.id.tolist() == topic_tables()[0].id.tolist()
    assert table.label.tolist() == [names[cluster] for cluster in table.cluster]
    assert len(set(names)) == 3
    assert table.confidence.between(1 / 3, 1).all()
    assert set(table.source) == {"graph", "llm"}
    assert (table.label == table.llm_label).equals(table.source == "llm")
    assert summary["metrics"]["final"]["accuracy"] > 0.95
    assert (summary["llm"]["asked"], summary["llm"]["engine_loads"], summary["features"]["encoded"]) == (12, 1, 60)
    assert table.llm_label.notna().sum() == summary["llm"]["answered"] > 0
    assert {"start/centres", "member1/bias", "answer_prior"} <= set(
        safetensors.numpy.load_file(out / "model.safetensors")
    )
    assert pd.read_parquet(out / "trace.parquet").asked_in_round.value_counts().to_dict() == {1: 6, 2: 6}
    assert not serve.status().applications

    asked = table.id[table.llm_label.notna()].index[0]
    (sent,) = sent_prompts(out, table.id[asked])
    assert f"{topic_tables()[0].text[asked]}<|im_end|>\n<|im_start|>assistant\n" in sent

    why = " ".join(str(gclr.explain(out, table.id[asked])).split())
    assert f"The start put it in {names[table.start_cluster[asked]]}" in why
    assert f"The LLM said {table.llm_label[asked]}" in why

    (out / "codebook.yaml").write_text("classes: [{name: Mine}]")
    nodes, edges = topic_tables()
    same_folder = gclr.cluster(topics, out=out, **options)
    without_labels = gclr.cluster(nodes.drop(columns="label"), edges, **options)
    for repeat in (same_folder, without_labels):
        pd.testing.assert_frame_equal(repeat.assignments, first.assignments)
        llm = repeat.summary["llm"]
        assert (llm["calls"], llm["engine_loads"], repeat.summary["features"]["encoded"]) == (0, 0, 0)
        assert llm["cached"] >= 12
    assert (out / "codebook.yaml").read_text() == "classes: [{name: Mine}]"
    with pytest.raises(gclr.GclrError, match="edited"):
        gclr.cluster(topics, out=out, overwrite=True, **options)


@pytest.mark.usefixtures("trials_in_process")
def test_answers_are_consulted_only_within_the_budget(tmp_path):
    nodes, edges = planted_graph(nodes=800, classes=4, fuzziness=0.35, homophily=0).tables()
    nodes[["id", "label"]].to_csv(tmp_path / "all.csv", index=False)
    options = {"k": 4, "encoder": "tfidf", "budget": "20%", "members": 2}
    result = gclr.cluster(nodes, edges, answers=tmp_path / "all.csv", **options)
    consulted, metrics = result.assignments.llm_label.notna(), result.summary["metrics"]
    assert consulted.sum() == result.summary["llm"]["asked"] == 160
    assert result.summary["llm"]["model"] is None
    assert metrics["final"]["accuracy"] > metrics["start"]["accuracy"] + 0.05
    assert (result.assignments.label == nodes.label).mean() == pytest.approx(metrics["final"]["accuracy"])

    nodes.assign(label=nodes.label.where(consulted, "a spoilt row")).to_csv(tmp_path / "spoilt.csv", index=False)
    spoilt = gclr.cluster(nodes.drop(columns="label"), edges, answers=tmp_path / "spoilt.csv", **options)
    pd.testing.assert_frame_equal(spoilt.assignments, result.assignments)


@pytest.mark.parametrize("links", ["odd", "none"])
def test_awkward_graphs_just_work(links):
    nodes, edges = topic_tables()
    nodes.loc[[0, 1, 2], "text"] = ["", None, "football goal " * 100_000]
    nodes.loc[60] = ["alone", "baking dough yeast", "baking"]
    odd = pd.concat([edges, edges, pd.DataFrame({"src": ["005", "005"], "dst": ["005", "ghost"]})])
    result = gclr.cluster(nodes, odd if links == "odd" else None, **OFFLINE)
    assert result.summary["k"] == 3
    assert result.summary["metrics"]["final"]["accuracy"] > 0.95
    assert np.isfinite(result.assignments.confidence).all()


@pytest.mark.parametrize("count", [2, 3, 7])
def test_tiny_graphs_with_a_cluster_a_node(count):
    nodes, _ = topic_tables(per_topic=3)
    result = gclr.cluster(nodes.head(count), k=count, **OFFLINE)
    assert len(result.assignments) == len(set(result.codebook.names)) == count


def test_links_or_embeddings_alone_are_enough_but_nothing_is_not():
    nodes, edges = topic_tables()
    blank = nodes.assign(text="")
    vectors = list(np.eye(3).repeat(20, 0) + 0.1 * np.random.default_rng(0).standard_normal((60, 3)))
    assert gclr.cluster(blank, edges, k=3, **OFFLINE).summary["metrics"]["final"]["accuracy"] > 0.9
    assert gclr.cluster(blank.assign(embedding=vectors), k=3, model="none").summary["metrics"]["final"]["accuracy"] == 1
    with pytest.raises(gclr.GclrError, match="nothing to group by"):
        gclr.cluster(blank, k=3, **OFFLINE)


def test_markup_in_documents_stays_text_in_the_report(tmp_path):
    nodes, _ = topic_tables()
    sly = nodes.assign(id="<i>" + nodes.id, text="<script>alert(1)</script> " + nodes.text)
    gclr.cluster(sly, k=3, out=tmp_path / "run", **OFFLINE)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page
    assert "<i>" not in page


@pytest.mark.outside
def test_a_model_that_cannot_load_gives_the_reason(topics, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text("{}")
    with pytest.raises(gclr.GclrError, match=r"Cannot load the model .*model_type"):
        gclr.cluster(topics, k=3, encoder="tfidf", model=str(tmp_path / "model"), out=tmp_path / "run")
    assert "Traceback" in (tmp_path / "run" / "engine.log").read_text()
    gclr.cluster(topics, k=3, out=tmp_path / "run", **OFFLINE)
    assert not serve.status().applications


@pytest.mark.outside
def test_label_streams_through_a_real_engine(tmp_path):
    (tmp_path / "classes.yaml").write_text(f"classes: [{', '.join(TOPICS)}]")
    options = {"model": SMALL_MODEL, "encoder": "tfidf", "budget": "100%", "hide_labels": True}
    result = gclr.label(*topic_tables(22), codebook=tmp_path / "classes.yaml", out=tmp_path / "run", **options)
    llm, scores = result.summary["llm"], result.summary["metrics"]
    assert (llm["calls"], llm["answered"], llm["engine_loads"]) == (66, 66, 1)
    assert scores["accuracy"] >= scores["answer_accuracy"] > 0.8
    assert len(list(tmp_path.glob("run/.gclr/work/*/*.parquet"))) == 5
    assert "driver" not in result.summary["stages"]["ask the model"]["workers"]
    assert "- astronomy" in next(sent_prompts(tmp_path / "run", "059"))
    assert not serve.status().applications


def test_output_in_rays_temporary_folder_is_refused(topics):
    inside = temporary_folder() / "run"
    with pytest.raises(gclr.GclrError, match="temporary folder"):
        gclr.cluster(topics, k=3, out=inside, **OFFLINE)
