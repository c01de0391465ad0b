import doctest
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml

import gclr
from gclr.cli import app
from gclr.methods.sweeps.plan import SweepPlan
from gclr.pipeline.viewing import Viewing
from gclr.settings import ClusterSettings, LabelSettings, LearnSettings, parse
from tests.helpers import topic_tables, write_graph

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_python_example_runs():
    names = {}
    exec(code_block("data.md", "python"), names)
    assert ["bread" in label for label in names["result"].assignments.label] == [True, True, False, False]


@pytest.fixture
def users_folder(engine, monkeypatch, tmp_path):
    """The files that the pages speak of. Models are scripted, and searches and training are cut short."""
    nodes, edges = topic_tables()
    nodes = nodes.assign(
        label=nodes.label.map({"football": "Genetics", "baking": "Ecology"}).where(nodes.index % 2 == 0)
    )
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tune_configs", tmp_path / "tune_configs")
    (tmp_path / "tune_configs/weights.yaml").write_text("grid: {alpha: [0.2]}\nseeds: [0]")
    write_graph(tmp_path / "papers", nodes, edges)
    write_graph(tmp_path / "scipy", nodes, edges)
    nodes.set_axis(["doi", "title", "abstract"], axis=1).to_csv(tmp_path / "export.csv", index=False)
    edges.set_axis(["citing", "cited"], axis=1).to_csv(tmp_path / "citations.csv", index=False)
    (tmp_path / "classes.yaml").write_text("classes: [Genetics, Ecology]")
    engine.write = lambda request: dict.fromkeys(request.schema["properties"], "Notes on football, baking or astronomy")
    engine.choose = lambda request: [9] + [0.1] * (len(request.options) - 1)
    monkeypatch.setattr(Viewing, "encoder_spec", lambda *_: None)
    tokens = SimpleNamespace(count=lambda _: 1, decode=str, encode_write=str, encode_choose=str)
    monkeypatch.setattr("gclr.llm.tokens.PromptEncoder.of", lambda _spec: tokens)
    monkeypatch.setattr("gclr.commands.dry_run.model_sizes", lambda _spec: (1, 1))
    monkeypatch.setattr("gclr.llm.endpoint.EndpointEngine.__call__", lambda _self, requests: engine(requests))
    monkeypatch.setattr("gclr.pipeline.trainer.send_source_of", lambda _: None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("users_folder", "trials_in_process")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name != "jobs.md" and "\ngclr " in page.read_text()],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_order(page):
    """Those of jobs.md run in tests/on_a_cluster."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text().replace("NODE_ID", "007"), re.DOTALL)
    if page.name in ("correcting.md", "learn.md"):
        app(["cluster", "papers"], standalone_mode=False)
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for line in re.findall(r"^gclr (.*)", code, re.MULTILINE) if language == "sh" else ():
            words = shlex.split(line, comments=True)
            if words[0] == "correct":
                pd.read_excel(words[-1], dtype=str).assign(label="Other").to_excel(words[-1], index=False)
            assert not app(words, standalone_mode=False)


def test_the_codebook_that_is_shown_is_the_one_that_is_used():
    assert code_block("label.md", "yaml") == (ROOT / "examples/ticket_classes.yaml").read_text()


def test_the_sweep_example_is_valid():
    plan = parse(SweepPlan, yaml.safe_load(code_block("sweeps.md", "yaml")))
    assert all(parse(ClusterSettings, plan.settings | point) for point in plan.probes())
    assert plan.trial_count == 2 * 2 * 5 * 3


@pytest.mark.parametrize("kind", [ClusterSettings, LearnSettings, LabelSettings])
def test_every_setting_is_documented_as_it_is(kind):
    page = (ROOT / "docs" / "settings.md").read_text()
    for name, field in kind.model_fields.items():
        default = "" if field.default is None or field.is_required() else f"`{str(field.default).lower()}`"
        assert f"| `{name}` | {default} | {field.description}" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        text = path.read_text().lower().replace("-", " ").replace("`", "") if heading else ""
        assert not heading or f"# {heading.replace('-', ' ')}\n" in text


@pytest.mark.parametrize("name", [name for name in gclr.__all__ if ">>>" in getattr(gclr, name).__doc__])
def test_a_docstrings_example_prints_what_it_shows(name, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("GCLR_CACHE", str(tmp_path_factory.getbasetemp() / "docstrings"))
    (examples,) = doctest.DocTestFinder().find(getattr(gclr, name), globs={"gclr": gclr, "pd": pd})
    assert doctest.DocTestRunner().run(examples).failed == 0
