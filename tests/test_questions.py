"""Naming and asking, against a scripted model that reads the prompts."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.loading import sharded_views
from gclr import GclrError
from gclr.asking.questions import SCORES
from gclr.codebook import Concept
from gclr.evidence.beliefs import Beliefs
from gclr.llm.prompt import Document
from gclr.llm.requests import Choose
from gclr.llm.templates import load_templates
from gclr.methods.gclr import PROMPT_TEMPLATES
from gclr.methods.gclr.names import complete_codebook
from gclr.methods.gclr.naming import Namer
from gclr.methods.gclr.profiles import Profile, profile_clusters
from gclr.methods.gclr.questions import ClusterQuestioner, calls_per_node, offer
from gclr.methods.gclr.replies import Interpreter
from gclr.settings import ClusterSettings
from gclr.views.keywords import distinctive_keywords
from tests.helpers import TOPICS, ScriptedEngine, scripted_model, topic_graph

LOADED = topic_graph()
GRAPH, VIEWS = LOADED.sharded, sharded_views(LOADED).sample
CLUSTERS = GRAPH.column("row", np.arange(60)) // 20
PROBABILITIES = Beliefs.of(0.1 + 0.7 * np.eye(3)[CLUSTERS])
PROFILES = profile_clusters(GRAPH, PROBABILITIES, VIEWS.diffused, VIEWS.originals)
CODEBOOK = complete_codebook(PROFILES, {at: Concept(name=name.title()) for at, name in enumerate(TOPICS)})
NODES = np.sort(LOADED.nodes[::5])


def topics_read(request):
    return [part.text.split()[0] for part in request.prompt.parts if isinstance(part, Document)]


def good_reader(request):
    if "first" in request.options[0]:
        own, *samples = topics_read(request)
        return [*(9 if sample == own else 1 for sample in samples), 0.1][: len(request.options)]
    return [9 if option.lower() == topics_read(request)[-1] else 1 for option in request.options]


def questioner(folder, engine, **chosen):
    model, settings = scripted_model(folder, engine), ClusterSettings(**chosen)
    asks = ClusterQuestioner(
        load_templates(PROMPT_TEMPLATES, None), settings, 200, VIEWS.link_weight, CODEBOOK, PROFILES
    )
    interpreter = Interpreter(settings)

    def ask(nodes, beliefs, number):
        offered = offer(settings, nodes, beliefs.of_rows(nodes), lambda: beliefs)
        found = zip(nodes, offered, asks(model, GRAPH, nodes, offered), strict=True)
        replies = [{"node": node, "offered": own} | reply for node, own, reply in found if reply]
        return interpreter.evidence(nodes, beliefs.of_rows(nodes), pa.Table.from_pylist(replies, SCORES), number)

    return SimpleNamespace(ask=ask, model=model, settings=settings)


@pytest.mark.parametrize("reason", [False, True])
@pytest.mark.parametrize("prompt", ["concepts", "incontext", "triplet"])
def test_a_good_reader_is_understood(tmp_path, prompt, reason):
    engine = ScriptedEngine(good_reader, lambda _: {"reasoning": "Because of its words."})
    asker = questioner(tmp_path, engine, prompt=prompt, reason=reason, about="These are hobby notes.")
    assert asker.ask(NODES, PROBABILITIES, 1).labels.tolist() == CLUSTERS[NODES].tolist()
    assert asker.model.usage.calls + asker.model.usage.cached == len(NODES) * calls_per_node(asker.settings)
    assert all(request.prompt.message.startswith("These are hobby notes.") for request in engine.requests)
    openings = [request.prompt.reply_opening for request in engine.requests if isinstance(request, Choose)]
    assert {opening.startswith("Because of its words.") for opening in openings} == {reason}


def test_a_liking_for_the_first_sample_cancels_out(tmp_path):
    engine = ScriptedEngine(lambda request: np.multiply(good_reader(request), [20, 1, 1]))
    answers = questioner(tmp_path, engine, prompt="triplet").ask(NODES, PROBABILITIES, 1)
    assert answers.labels.tolist() == CLUSTERS[NODES].tolist() == CLUSTERS[answers.pairs[:, 0]].tolist()


@pytest.mark.parametrize("prompt", ["concepts", "incontext", "triplet"])
def test_abstaining_is_no_answer(tmp_path, prompt):
    engine = ScriptedEngine(lambda request: [1] * (len(request.options) - 1) + [99])
    assert len(questioner(tmp_path, engine, prompt=prompt).ask(NODES, PROBABILITIES, 1).answered()) == 0
    assert len(questioner(tmp_path, engine, prompt=prompt, abstain=False).ask(NODES, PROBABILITIES, 1).answered()) == 12


def test_the_prior_is_removed_and_then_kept_for_later_batches(tmp_path):
    engine = ScriptedEngine(lambda request: np.multiply(good_reader(request), [12, 1, 1, 0.1]))
    assert set(questioner(tmp_path, engine, calibrate=False).ask(NODES, PROBABILITIES, 1).labels) == {0}
    asker = questioner(tmp_path, engine)
    together = asker.ask(NODES, PROBABILITIES, 1)
    assert together.labels.tolist() == CLUSTERS[NODES].tolist()
    assert asker.ask(NODES[-1:], PROBABILITIES, 1).confidence[0] == together.confidence[-1]


def test_of_many_clusters_a_node_is_offered_its_likeliest():
    chances = np.random.default_rng(0).dirichlet(np.ones(100), len(NODES))
    beliefs = Beliefs.of(chances)
    offered = offer(ClusterSettings(), NODES, beliefs, lambda: beliefs)
    np.testing.assert_array_equal(offered, np.sort(np.argsort(-chances)[:, :40]))


def test_an_answer_from_a_shortlist_names_the_right_cluster(tmp_path):
    engine, two_likeliest = ScriptedEngine(good_reader), Beliefs.collect(PROBABILITIES.__getitem__, 60, 3, kept=2)
    answers = questioner(tmp_path, engine, abstain=False).ask(NODES, two_likeliest, 1)
    assert {len(request.options) for request in engine.requests} == {2}
    assert answers.labels.tolist() == CLUSTERS[NODES].tolist()


def test_a_few_failures_are_skipped_but_many_stop_the_run(tmp_path):
    flaky = ScriptedEngine(lambda request: None if topics_read(request)[-1] == "baking" else good_reader(request))
    assert set(questioner(tmp_path, flaky).ask(NODES, PROBABILITIES, 1).labels) == {0, -1, 2}
    with pytest.raises(GclrError, match="failed on 12 of 12 questions: scripted failure"):
        questioner(tmp_path / "other", ScriptedEngine(lambda _: None)).ask(NODES, PROBABILITIES, 1)


def test_keywords_are_distinctive_and_skip_boilerplate():
    stamp = "Licensed under standard terms"
    first = [f"Neural networks {word}. Paper." for word in ("learn", "converge", "overfit", "generalise")]
    second = [f"Tax law {word}. Paper. {stamp}" for word in ("changes", "applies", "varies", "lags")]
    keywords = distinctive_keywords([first, second, []])
    assert keywords[0][0] == "neural networks"
    assert "paper" not in keywords[0][:4] + keywords[1][:4]
    assert sum(keyword in stamp.lower() for keyword in keywords[1]) <= 1
    assert keywords[2] == ()


def names_from(folder, write, refine=True):
    namer = Namer(
        GRAPH,
        scripted_model(folder, ScriptedEngine(write=write)),
        load_templates(PROMPT_TEMPLATES, None),
        None,
        70,
        refine,
    )
    return complete_codebook(PROFILES, namer.propose(PROFILES, {})).names


def test_vague_names_are_refined(tmp_path):
    def vague_at_first(request):
        if "definition" in request.schema["properties"]:
            return {"definition": "A thing that people do."}
        topic = next(topic for topic in TOPICS if topic in request.prompt.message)
        return {"topic": "Hobbies" if topics_read(request) else topic.title()}

    assert names_from(tmp_path, vague_at_first) == ["Football", "Baking", "Astronomy"]
    unrefined = names_from(tmp_path, vague_at_first, refine=False)
    assert [name.split(",")[0] for name in unrefined] == ["Hobbies", "Baking", "Astronomy"]


@pytest.mark.parametrize(
    ("said", "kept"), [("Sport and Sport and Sport", "Sport"), ("Goal, league, referee, stadium", "Football")]
)
def test_a_name_that_circles_is_cut_and_a_list_is_no_name(tmp_path, said, kept):
    assert names_from(tmp_path, lambda _: {"topic": said})[0].split(",")[0] == kept


def test_keywords_name_what_the_model_cannot(tmp_path):
    names = names_from(tmp_path, lambda request: None if "football" in request.prompt.message else {"topic": "Cakes"})
    assert names[0].startswith("Football, ")
    assert names[1] == "Cakes"


def test_names_are_distinct_even_without_keywords():
    taken = {0: Concept(name="cluster 1")}
    assert complete_codebook([Profile((), ())] * 3, taken).names == ["cluster 1", "Cluster 2", "Cluster 3"]
