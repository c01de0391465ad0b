import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from ray import tune

import gclr
from benchmarks.generated import planted_graph
from gclr.io.progress import Progress
from gclr.methods.sweeps.plan import SweepPlan
from gclr.methods.sweeps.ranking import is_collapsed, rank
from gclr.methods.sweeps.trial import TrialRecord
from gclr.runtime.search import search_space
from gclr.settings import parse
from tests.helpers import SMALL_MODEL, described, topic_tables, write_graph

pytestmark = pytest.mark.usefixtures("shared_ray")
ROOT = Path(__file__).parents[1]
CONFIGS = sorted((ROOT / "tune_configs").glob("*.yaml"))


def sweep_file(folder, **content):
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump(content))
    return path


@pytest.fixture(scope="module")
def fuzzy(tmp_path_factory):
    nodes, edges = planted_graph(nodes=1500, classes=6, fuzziness=0.35, homophily=0.3).tables()
    folder = write_graph(tmp_path_factory.mktemp("fuzzy"), nodes, edges)
    nodes.to_csv(folder / "right.csv", index=False)
    nodes.assign(label=np.random.default_rng(0).permutation(nodes.label)).to_csv(folder / "random.csv", index=False)
    return folder


class KilledMidway(Progress):
    def update(self, done, total, unit):
        if unit == "trials" and done == 2:
            raise KeyboardInterrupt


class Notes(Progress):
    text = ""

    def note(self, message):
        self.text += message


@pytest.mark.outside
def test_a_sweep_resumes_and_its_winner_is_a_config(fuzzy, tmp_path, request):
    file = sweep_file(
        tmp_path,
        graph=str(fuzzy),
        settings={"k": 6, "encoder": "tfidf", "budget": "20%", "answers": str(fuzzy / "right.csv")},
        grid={"alpha": [0.1, 1.0]},
        seeds=[0, 1],
    )
    out, notes = tmp_path / "sweep", Notes()
    with pytest.raises(KeyboardInterrupt):
        gclr.sweep(file, out=out, progress=KilledMidway())
    assert not (out / "summary.json").exists()
    result = gclr.sweep(file, out=out, progress=notes)
    assert "2 trials are already done" in notes.text

    trials, results = pd.read_csv(out / "trials.csv"), pd.read_csv(out / "results.csv")
    assert results.alpha.tolist() == [1.0, 0.1]
    assert results.accuracy_mean[0] > results.accuracy_mean[1] + 0.03
    assert results.nmi_sd[0] == pytest.approx(trials[trials.alpha == 1].nmi.std(), abs=1e-4)
    assert (out / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "seed" not in result.best
    request.getfixturevalue("trials_in_process")
    alone = gclr.cluster(fuzzy, config=out / "best.yaml", seed=1).summary["metrics"]["final"]
    assert alone["nmi"] == pytest.approx(trials.query("alpha == 1 and seed == 1").nmi.item(), abs=1e-4)


@pytest.mark.usefixtures("trials_in_process")
def test_with_random_answers_and_no_labels_the_start_wins(fuzzy, tmp_path):
    file = sweep_file(tmp_path, grid={"alpha": [1.0, 0.1]}, seeds=[0], settings={"rounds": 2})
    nodes = pd.read_csv(fuzzy / "nodes.csv").drop(columns="label")
    result = gclr.sweep(file, nodes, out=tmp_path / "out", k=6, encoder="tfidf", answers=fuzzy / "random.csv")
    assert result.best["alpha"] == 0.1


@pytest.mark.outside
def test_failed_trials_are_shown_and_own_networks_reach_the_workers(topics, tmp_path, monkeypatch):
    """Neither module is on the workers' path."""
    (tmp_path / "broken_gnn.py").write_text("import my_gnn\nclass Net(my_gnn.SageModularity):\n    loss = None\n")
    for folder in (tmp_path, ROOT / "examples"):
        monkeypatch.syspath_prepend(folder)
    file = sweep_file(
        tmp_path, grid={"method": ["broken_gnn:Net", "my_gnn:SageModularity"], "about": ["=1+1"]}, seeds=[0]
    )
    result = gclr.sweep(
        file, topics, out=tmp_path / "out", k=3, encoder="tfidf", answers=topics / "nodes.csv", alpha=0.5
    )
    assert result.best["method"] == "my_gnn:SageModularity"
    trials = pd.read_csv(tmp_path / "out" / "trials.csv")
    assert "not callable" in trials.error[0]
    assert trials.nmi[1] > 0.9
    assert trials.about[0] == "'=1+1"
    with pytest.raises(gclr.GclrError, match="1 of 2 trials failed"):
        result.raise_for_failures()


@pytest.mark.usefixtures("trials_in_process")
@pytest.mark.parametrize(
    "config", [path for path in CONFIGS if path.stem not in ("prompts", "vgrl")], ids=lambda path: path.stem
)
def test_each_config_runs(config, topics, tmp_path):
    small = {"k": 3, "encoder": "tfidf", "epochs": 30, "seed": 0, "answers": topics / "nodes.csv"}
    result = gclr.sweep(config, topics, out=tmp_path / "out", **small)
    result.raise_for_failures()
    assert (
        len(result.summary["trials"])
        == parse(SweepPlan, yaml.safe_load(config.read_text())).narrowed((), 0).trial_count
        > 1
    )


@pytest.mark.outside
def test_all_three_prompts_run_on_the_real_model_with_one_engine(topics, tmp_path):
    plan = yaml.safe_load((ROOT / "tune_configs" / "prompts.yaml").read_text())
    plan["grid"] |= {"reason": [False, True], "llm_percentile": [0, 50]}
    plan["settings"] |= {"query": "cover", "calibrate": True}  # or so small a model gives one answer for all
    small = {"k": 3, "encoder": "tfidf", "method": "diffusion", "budget": 3, "seed": 0, "model": SMALL_MODEL}
    result = gclr.sweep(sweep_file(tmp_path, **plan), topics, out=tmp_path / "out", **small)
    result.raise_for_failures()
    llm = json.loads((tmp_path / "out" / "summary.json").read_text())["llm"]
    assert (llm["engine_loads"], llm["failed"], llm["asked"]) == (1, 0, 3)
    assert llm["cached"] >= llm["calls"] >= 3 * 4 * 3
    trials = pd.read_csv(tmp_path / "out" / "trials.csv")
    assert set(trials.prompt) == {"concepts", "incontext", "triplet"}
    assert trials.answer_accuracy.max() > 0.5


def test_a_collapsed_clustering_never_wins():
    records = {("a", 0): [0] * 19 + [1], ("b", 0): [0, 1, 2] * 7}
    collapsed = {key for key, each in records.items() if is_collapsed(TrialRecord({}, 3, clusters=np.array(each)))}
    scores = {("a", 0): {"conductance": 0.0}, ("b", 0): {"conductance": 0.4}}
    assert [each.point for each in rank({"a": {}, "b": {}}, [0], scores, (), collapsed, "conductance")] == [1, 0]


def test_the_files_distributions_are_tunes():
    ranges = {"alpha": {"uniform": [0.2, 0.4]}, "beta": {"loguniform": [0.01, 1]}, "k": {"randint": [2, 3]}}
    space = search_space(parse(SweepPlan, {"random": ranges, "grid": {"loss": ["triplet", "infonce"]}}))
    points = pd.DataFrame({name: space[name].sample(size=60, random_state=0) for name in ranges})
    assert space["loss"] == tune.grid_search(["triplet", "infonce"])
    assert points.alpha.between(0.2, 0.4).all()
    assert 0.03 < points.beta.median() < 0.3
    assert set(points.k) == {2, 3}


@pytest.mark.outside
def test_a_searcher_and_a_scheduler_steer_a_sweep_of_label(fuzzy, tmp_path):
    """Tune starts its trials in turn, and Optuna tries the given points first."""
    first = [{"link_weight": 0.5, "trust": trust, "variant number": 0} for trust in (1.0, 1.0, 0.0)]
    searcher = {
        "name": "optuna",
        "seed": 0,
        "points_to_evaluate": [first[0], first[1] | {"link_weight": 0.4}, first[2]],
    }
    space = {"random": {"link_weight": {"uniform": [0.1, 1]}}, "grid": {"trust": [1.0, 0.0]}, "samples": 5}
    scheduler = {"name": "async_hyperband", "reduction_factor": 2}
    file = sweep_file(tmp_path, command="label", seeds=[0, 1, 2], searcher=searcher, scheduler=scheduler, **space)
    chosen = {"codebook": described(6), "encoder": "tfidf", "answers": fuzzy / "right.csv", "hide_labels": True}
    result = gclr.sweep(file, fuzzy, out=tmp_path / "out", budget=150, **chosen)
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert len(results) == 5
    assert result.best["trust"] == 1
    assert results.query("trust == 0 and link_weight == 0.5").stopped.item() == 2
    alone = gclr.label(fuzzy, config=tmp_path / "out" / "best.yaml").summary["metrics"]["accuracy"]
    trials = pd.read_csv(tmp_path / "out" / "trials.csv").query("trust == 1 and seed == 0")
    assert alone == pytest.approx(trials.set_index("link_weight").accuracy[result.best["link_weight"]], abs=1e-4)


@pytest.mark.usefixtures("trials_in_process")
def test_a_sweep_of_label_ranks_without_its_hidden_labels(fuzzy, tmp_path):
    file, nodes = (
        sweep_file(tmp_path, command="label", grid={"budget": [0, 300]}, seeds=[0]),
        pd.read_csv(fuzzy / "nodes.csv"),
    )
    chosen = {"codebook": described(6), "encoder": "tfidf", "answers": fuzzy / "right.csv", "hide_labels": True}
    spoilt = nodes.assign(label=np.random.default_rng(0).permutation(nodes.label))
    assert gclr.sweep(file, spoilt, out=tmp_path / "out", **chosen).best["budget"] == 300


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"grid": {"alhpa": [1]}}, "Did you mean 'alpha'"),
        ({"grid": {"alpha": [0.5, 7]}}, "alpha = 7"),
        ({"grid": {"alpha": []}}, "grid.alpha"),
        ({"grid": {"seed": [1, 2]}}, "seeds"),
        ({"grid": {"k": list(range(200)), "epochs": list(range(200))}}, "limit"),
        ({"random": {"alpha": {"uniform": [0.5, 7]}}}, "alpha = 7"),
        ({"scheduler": "pbt"}, "cannot change between"),
        ({"rank_by": "nmi"}, "label column"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_work(tmp_path, content, cause):
    with pytest.raises(gclr.GclrError, match=cause):
        gclr.sweep(sweep_file(tmp_path, **content), topic_tables()[0].drop(columns="label"), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
