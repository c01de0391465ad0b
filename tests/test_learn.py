"""`gclr.learn` and `gclr.explain` with a scripted model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gclr
from gclr.io.progress import Progress
from tests.helpers import TOPICS, topic_tables
from tests.scripted_reader import role_of, whole_text, writes_from_what_it_sees

ROOT = Path(__file__).parents[1]
CODES = {"football": "Kestrel", "baking": "Marlin", "astronomy": "Osprey"}  # names that say nothing
NODES, EDGES = topic_tables()
NODES = NODES.assign(label=NODES.label.map(CODES))
FEW = NODES.assign(label=NODES.label.where(NODES.index % 20 < 9))


def learn(nodes=FEW, edges=EDGES, **chosen):
    return gclr.learn(nodes, edges, **{"encoder": "tfidf", "budget": "100%"} | chosen)


def history(folder):
    return json.loads((folder / "history.json").read_text())


def test_descriptions_are_learned_and_every_step_is_kept(engine, tmp_path):
    out = tmp_path / "run"
    result = learn(out=out, budget=20, description_characters=120)
    table, steps, llm = result.assignments, history(out), result.summary["llm"]

    assert result.codebook.names == sorted(CODES.values())
    assert all(0 < len(each.description) <= 120 for each in result.codebook.classes)
    assert steps[0]["validation_accuracy"] < 0.5
    assert result.summary["metrics"]["validation"] == {"llm": 1, "graph": 1}
    assert len(steps) == 1 + 1 + 3  # the start, the step that gains, and the patience
    first = steps[1]
    errors = sum(each["given_label"] != each["predicted_label"] for each in first["predictions"])
    assert (len(first["predictions"]), len(first["proposals"]), len(first["changes"])) == (8, 8 + errors, 3)
    assert {each["reason"] for each in first["proposals"]} == {"The document shows as much."}

    assert table.label.tolist() == NODES.label.tolist()
    assert (table.source == "given").equals(FEW.label.notna())
    asked = table.llm_label.notna()
    assert asked.sum() == llm["asked"] == 20
    assert (table.llm_label[asked] == NODES.label[asked]).all()
    assert llm["calls"] == len(engine.requests)


def test_the_plan_is_an_upper_bound(engine):
    notes = []
    progress = type("Notes", (Progress,), {"note": lambda _, text: notes.append(text)})()
    learn(progress=progress, reasoning="zero_shot", accept="always", steps=3)
    planned = int(next(note for note in notes if "at most" in note).split()[-2].replace(",", ""))
    assert planned / 2 < len(engine.requests) <= planned


def test_no_validation_or_test_label_reaches_a_prompt(engine, tmp_path):
    """With every update accepted nothing depends on validation, so other labels there must change no request."""
    nodes = NODES.assign(split=["train", "validation", "test"] * 20)
    spoilt = nodes.label.where(nodes.split == "train", np.random.default_rng(0).permutation(nodes.label))
    sent = []
    for attempt, labels in enumerate((nodes.label, spoilt)):
        learn(nodes.assign(label=labels), accept="always", steps=3, hops=2, cache=tmp_path / str(attempt))
        sent.append(engine.requests)
        engine.requests = []
    assert (spoilt != nodes.label).sum() > 15
    assert {role_of(request) for request in sent[0]} == {"enhancer", "predictor", "optimizer", "summarizer"}
    assert sent[0] == sent[1]
    assert any("Known topics" in whole_text(request) for request in sent[0])


@pytest.mark.parametrize("reasoning", ["none", "one_shot"])
def test_a_node_is_told_only_the_labels_of_other_fit_nodes(engine, tmp_path, reasoning):
    """Every fit node has a class of its own, so a label in a prompt shows whose it is."""
    nodes = NODES.assign(label="class" + NODES.id, split=["train", "validation", "test"] * 20)
    learn(nodes, out=tmp_path / "run", hops=3, neighbours=50, steps=2, reasoning=reasoning)
    fit_labels, told = set(nodes.label[nodes.split == "train"]), set()
    for exchange in map(json.loads, (tmp_path / "run" / "prompts.jsonl").read_text().splitlines()):
        request = exchange["request"]
        if "definition" not in request.get("schema", {}).get("properties", {}):
            text = "".join(p if isinstance(p, str) else p["text"] for p in request["prompt"]["parts"])
            after_the_codebook = text.split("Say which")[-1] + request["prompt"]["reply_opening"]
            named = {label for label in nodes.label if label in after_the_codebook}
            assert named <= fit_labels - {f"class{exchange['subject']}"}
            told |= named
    assert told == fit_labels


def test_a_harmful_update_is_rejected_unless_all_are_accepted(engine, tmp_path):
    prior = tmp_path / "prior.yaml"
    prior.write_text(json.dumps({"classes": [{"name": CODES[t], "description": words} for t, words in TOPICS.items()]}))
    engine.write = lambda request: (
        {"definition": "Kestrel, Marlin or else Osprey"}
        if role_of(request) == "summarizer"
        else writes_from_what_it_sees(request)
    )
    careful = learn(codebook=prior, terms=False, out=tmp_path / "run")
    assert {each.description for each in careful.codebook.classes} == set(TOPICS.values())
    assert [step["accepted"] for step in history(tmp_path / "run")] == [True, False, False, False]
    plain = learn(codebook=prior, terms=False, accept="always", steps=5)
    assert len(plain.summary["steps"]) == 6
    assert plain.summary["metrics"]["validation"]["llm"] < careful.summary["metrics"]["validation"]["llm"] == 1


@pytest.mark.parametrize("role", ["optimizer", "summarizer"])
@pytest.mark.parametrize(
    "reply", [None, "I cannot help with that request", "Lorem ipsum dolor sit amet", "Kestrel " * 9, "no", 7]
)
def test_a_useless_model_leaves_the_codebook_whole(engine, tmp_path, role, reply):
    def write(request):
        sound = writes_from_what_it_sees(request)
        return sound if role_of(request) != role else reply and sound | {"definition": reply}

    engine.write, prior = write, tmp_path / "prior.yaml"
    prior.write_text("classes: [{name: Kestrel, description: Mine.}, Marlin, Osprey]")
    result = learn(codebook=prior, out=tmp_path / "run", steps=1)
    assert [(each.name, each.description) for each in result.codebook.classes] == [
        ("Kestrel", "Mine."),
        ("Marlin", ""),
        ("Osprey", ""),
    ]
    assert result.summary["llm"]["failed"] >= len(engine.of(role)) > 0
    assert history(tmp_path / "run")[1]["failed"] >= len(engine.of(role))


def test_some_failed_summaries_fall_back_but_a_failing_predictor_stops_the_run(engine, tmp_path):
    def is_lost(request):
        return role_of(request) == "enhancer" and "comet" in whole_text(request)

    engine.write = lambda request: None if is_lost(request) else writes_from_what_it_sees(request)
    assert learn().summary["llm"]["failed"] == sum(map(is_lost, engine.requests)) > 0

    engine.choose = lambda _: None
    with pytest.raises(gclr.GclrError, match="model failed on 27 of 27 questions: scripted failure"):
        learn(cache=tmp_path / "other")


@pytest.mark.parametrize(
    ("chosen", "roles"),
    [
        ({"context": "node"}, {"predictor", "optimizer", "summarizer"}),
        ({"context": "excerpts", "summarizer": False}, {"predictor", "optimizer"}),
        ({"optimizer": False}, {"enhancer", "predictor"}),
        ({"preset": "paper"}, {"enhancer", "reasoner", "predictor", "optimizer", "summarizer"}),
        ({"model": "none"}, set()),
    ],
)
def test_variants_call_only_their_roles(engine, chosen, roles):
    result = learn(steps=2, **chosen)
    assert set(map(role_of, engine.requests)) == roles
    assert all(each.description for each in result.codebook.classes) == chosen.get("optimizer", True)


def test_the_users_words_and_models_reach_their_roles(engine, tmp_path):
    (tmp_path / "example.txt").write_text("My {{ worked }} example")
    chosen = {"example": tmp_path / "example.txt", "instructions": "Mention tools.", "temperature": 0.7}
    learn(model="small", optimizer_model="large", steps=1, batch_size=2, **chosen)
    assert set(map(role_of, engine.by_model["large"])) == {"optimizer", "summarizer"}
    assert set(map(role_of, engine.by_model["small"])) == {"enhancer", "reasoner", "predictor"}
    assert engine.loads == 2
    assert all("My {{ worked }} example" in whole_text(request) for request in engine.of("reasoner"))
    assert all(request.prompt.reply_opening.startswith("Going by") for request in engine.of("predictor"))
    assert 2 <= len(engine.of("optimizer")) <= 4
    for request in engine.of("optimizer"):
        assert "Mention tools." in whole_text(request)
        assert "Going by its words." in whole_text(request)
        assert request.temperature == 0.7


def test_links_that_mislead_are_not_read(engine):
    shuffled = EDGES.assign(dst=np.random.default_rng(0).permutation(EDGES.dst))
    assert learn(edges=shuffled, steps=0).summary["links"]["context"] == "node"
    assert not engine.of("enhancer")


def test_classes_are_described_even_where_their_names_suffice(engine):
    engine.choose = lambda request: [
        (1e9 if "Typical" not in whole_text(request) else 1e3)
        if at < 3 and f"Document: {option}" in whole_text(request)
        else 1
        for at, option in enumerate(request.options)
    ]
    result = learn(topic_tables()[0], labels_per_class=9)
    assert result.summary["steps"][0]["validation_accuracy"] == 1
    assert all(each.description for each in result.codebook.classes)


def test_whoever_validates_better_decides(engine):
    """The embeddings mislead the graph model; the words do not."""
    noise = list(np.random.default_rng(0).standard_normal((60, 8)))
    misled = learn(FEW.assign(embedding=noise), None, encoder=None, budget=10, terms=False).assignments
    assert (misled.source == "llm").equals(misled.llm_label.notna())
    assert (misled.label == misled.llm_label).sum() == 10

    frozen, forced = (learn(steps=0, decide=decide).assignments for decide in ("auto", "llm"))
    assert set(frozen.source) == {"given", "graph"}
    assert frozen.label.tolist() == NODES.label.tolist() != forced.label.tolist()
    assert forced.label[forced.source != "given"].equals(forced.llm_label.dropna())


def test_held_out_labels_stand_unless_hidden(engine):
    nodes = NODES.assign(split=["train", "train", "test"] * 20)
    nodes.loc[2, "label"] = "Never seen"
    kept, hidden = (learn(nodes, hide_labels=hide) for hide in (False, True))
    assert kept.assignments.label.tolist() == nodes.label.tolist() == hidden.assignments.given_label.tolist()
    assert kept.assignments.predicted_label[2] == hidden.assignments.label[2] == "Kestrel"
    assert kept.summary["metrics"]["test"]["accuracy"] == kept.summary["metrics"]["test"]["llm_accuracy"] == 19 / 20


def test_a_killed_run_resumes_and_repeats_only_failed_calls(engine, tmp_path):
    class KilledAfterStepTwo(Progress):
        def note(self, message):
            if message.startswith("Step 2"):
                raise KeyboardInterrupt

    # The cache is lost too: only the run's own folder can spare the calls.
    engine.write = lambda request: None if "comet" in whole_text(request) else writes_from_what_it_sees(request)
    whole = learn(cache=tmp_path / "a", out=tmp_path / "whole")
    engine.requests = []
    with pytest.raises(KeyboardInterrupt):
        learn(cache=tmp_path / "b", out=tmp_path / "run", progress=KilledAfterStepTwo())
    before, engine.requests = engine.requests, []
    resumed = learn(cache=tmp_path / "c", out=tmp_path / "run")
    assert engine.requests
    again = [request for request in engine.requests if request in before]
    assert again
    assert all(engine.write(request) is None for request in again)
    assert history(tmp_path / "run") == history(tmp_path / "whole")
    assert sum(step["failed"] for step in history(tmp_path / "run")[:3]) > 0
    pd.testing.assert_frame_equal(resumed.assignments, whole.assignments)

    engine.write = writes_from_what_it_sees
    assert learn(out=tmp_path / "run").summary["llm"]["skipped"] == 0
    assert learn(out=tmp_path / "run").summary["llm"]["calls"] == 0


def test_odd_classes_work(engine, tmp_path):
    names = {"Kestrel": "Sport, <b>games</b> & more", "Marlin": "パン 作り", "Osprey": "=1.10"}
    nodes = FEW.assign(label=FEW.label.map(names))
    nodes.loc[60] = ["060", "chess pawn rook", "only one"]
    result = learn(nodes, out=tmp_path / "run")
    assert set(result.codebook.names) == {*names.values(), "only one"}
    assert (result.assignments.llm_label[:60] == NODES.label.map(names)).sum() >= 28
    assert "<b>" not in (tmp_path / "run" / "report.html").read_text()


def test_forty_classes_all_get_their_turn(engine):
    words = [f"{first}{second}word" for first in "abcdefgh" for second in "klmno"]
    nodes = pd.DataFrame({"id": range(240), "text": [f"{word} notes" for word in words] * 6})
    labels = [f"Class {index}" for index in range(40)] * 6
    result = learn(nodes.assign(label=labels), None, labels_per_class=3)
    assert all(each.description for each in result.codebook.classes)
    assert result.summary["metrics"]["test"]["llm_accuracy"] == 1


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (NODES.drop(columns="label"), "needs a `label` column"),
        (NODES.assign(label="one"), "two classes or more, but all are of 'one'"),
        (NODES.assign(label=NODES.id), "Every class has one example"),
        (NODES.assign(label=["Cats", "cats"] * 30), "read the same"),
        (NODES.assign(split="test"), "marks none as train"),
        (NODES.assign(split="fold 1"), "not 'fold 1'"),
        (pd.DataFrame({"id": range(402), "text": "a", "label": [*range(201)] * 2}), "201 classes"),
    ],
)
def test_unusable_labels_are_refused_before_any_work(engine, tmp_path, nodes, cause):
    with pytest.raises(gclr.GclrError, match=cause):
        learn(nodes, None, out=tmp_path / "run")
    assert not engine.requests
    assert not (tmp_path / "run").exists()


def test_a_codebook_from_cluster_is_a_prior_and_is_not_replaced(engine, tmp_path):
    gclr.cluster(NODES, EDGES, k=3, encoder="tfidf", model="none", out=tmp_path / "clusters")
    prior = tmp_path / "clusters" / "codebook.yaml"
    assert learn(codebook=prior, steps=0).summary["metrics"]["validation"]["llm"] == 1
    with pytest.raises(gclr.GclrError, match="would replace"):
        learn(codebook=prior, out=tmp_path / "clusters", overwrite=True)


def test_explain_says_who_decided_and_when_the_reasoning_was_written(engine, tmp_path):
    out = tmp_path / "run"
    table = learn(out=out, budget=10, decide="llm").assignments
    (out / "codebook.yaml").write_text("edited since")
    for source, decider in {"given": "Its given label", "llm": "The LLM", "graph": "The graph model"}.items():
        node = table[table.source == source].iloc[0]
        why = gclr.explain(out, node.id)
        linked = {*EDGES.dst[EDGES.src == node.id], *EDGES.src[EDGES.dst == node.id]}
        assert why.neighbour_labels == table.label[table.id.isin(linked)].value_counts().to_dict()
        assert (why.label, len(why.candidates)) == (node.label, 3)
        assert set(why.words_in_text) <= set(why.text.split())
        assert why.words_in_text
        assert f"Decided by   {decider}." in str(why)
        assert "Reasoning" not in str(why)
    assert "Written after the decision" in str(gclr.explain(out, node.id, reason=True))

    table = learn(out=tmp_path / "reasoned", reasoning="zero_shot", steps=0).assignments
    why = gclr.explain(tmp_path / "reasoned", table.id[table.llm_label.notna()].iloc[0], reason=True)
    assert (why.reasoning, why.afterthought) == ("Going by its words.", None)
    for folder, node_id, cause in [(out, "7", "No node of this run has the id '7'"), (tmp_path, "007", "no finished")]:
        with pytest.raises(gclr.GclrError, match=cause):
            gclr.explain(folder, node_id)


@pytest.mark.usefixtures("trials_in_process")
def test_the_papers_grid_runs_and_test_labels_do_not_pick_its_winner(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = dict(zip(CODES.values(), ("Theory", "Case Based", "Rule Learning"), strict=True))
    nodes = NODES.assign(label=NODES.label.map(names), split=["train", "validation", "test"] * 20)
    small = {"encoder": "tfidf", "steps": 1, "seed": 0, "word_weight": 3}
    result = gclr.sweep("tune_configs/vgrl.yaml", nodes, EDGES, out=tmp_path / "out", **small)
    result.raise_for_failures()
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert len(results) == 8
    assert results.validation_accuracy_mean.is_monotonic_decreasing
    alone = gclr.learn(nodes, EDGES, config=tmp_path / "out" / "best.yaml").summary
    assert alone["metrics"]["test"]["llm_accuracy"] == pytest.approx(results.llm_accuracy_mean[0])
    assert alone["llm"]["calls"] == 0
    spoilt = nodes.assign(label=nodes.label.where(nodes.split != "test", "Theory"))
    assert gclr.sweep("tune_configs/vgrl.yaml", spoilt, EDGES, out=tmp_path / "spoilt", **small).best == result.best
    with pytest.raises(gclr.GclrError, match="holds a sweep"):
        gclr.explain(tmp_path / "out", "000")
