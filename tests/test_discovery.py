"""`cluster` with a scripted model that writes the codebook."""

import json
import re
import zlib

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import gclr
from gclr.llm.requests import Write
from gclr.llm.sentences import whole_sentences
from gclr.methods.discovery.drafts import Draft, resized
from tests.chat_server import documents_in, message_of
from tests.helpers import TOPICS
from tests.scripted_author import Author, classes, step_of, steps_of
from tests.test_batch import lines_of

KINDS = {"question": "how why please help", "advert": "sale cheap offer buy", "review": "stars verdict rating liked"}


def two_ways(count=360):
    """The topic has most of the words, so it is what the start finds."""
    random = np.random.default_rng(0)
    rows = [(topic, kind) for topic in TOPICS for kind in KINDS] * (count // 9)
    texts = [" ".join([t, k, *random.choice(TOPICS[t].split(), 8), random.choice(KINDS[k].split())]) for t, k in rows]
    return pd.DataFrame(rows, columns=["topic", "kind"]).assign(text=texts)


NOTES = two_ways()


def topic_of(text):
    return text.split()[0]


def kind_of(text):
    return text.split()[1]


@pytest.fixture
def cluster(engine):
    def run(author, texts=NOTES.text, **chosen):
        author.play(engine)
        return gclr.cluster(texts, **{"model": "scripted", "encoder": "tfidf", "budget": 90} | chosen)

    return run


@pytest.mark.parametrize(("column", "class_of"), [("topic", topic_of), ("kind", kind_of)])
def test_the_model_decides_the_groups(cluster, engine, column, class_of):
    result = cluster(Author(class_of), k=3, about=f"Group them by {column}.")
    assert (result.assignments.label == NOTES[column]).mean() > 0.97
    assert result.summary["discovery"]["kept"]
    assert result.summary["llm"]["asked"] == steps_of(engine).count("ask") == 90
    assert all(f"by {column}." in each.prompt.message for each in engine.requests)
    new = gclr.assign(result, ["baking advert dough oven flour cheap sale"])
    assert new.label[0] == {"topic": "baking", "kind": "advert"}[column]
    assert result.assignments.label[0] in str(gclr.explain(result, 0))


def test_the_start_alone_finds_the_topics_and_stays_a_method(cluster, engine):
    result = cluster(Author(kind_of), k=3, method="diffusion")
    assert adjusted_rand_score(NOTES.topic, result.assignments.start_cluster) == 1
    assert "draft" not in steps_of(engine)


def test_documents_that_fit_no_class_get_one(cluster, engine):
    result = cluster(Author(topic_of, drafted=lambda text: None if "baking" in text else topic_of(text)))
    assert (result.assignments.label == NOTES.topic).all()
    assert result.summary["llm"]["asked"] == 90 < steps_of(engine).count("ask")


def test_classes_that_cannot_be_told_apart_are_shown_as_rivals_and_merged(cluster):
    class Splitter(Author):
        def revise(self, numbers, message):
            pair = sorted(numbers[name] for name in ("baking", "cakes"))
            assert f"apart: {pair[0]} and {pair[1]}" in message
            return classes({"cooking": pair})

    def class_of(text):
        return "cakes" if "baking" in text and zlib.crc32(text.encode()) % 2 else topic_of(text)

    result = cluster(Splitter(class_of), budget=54, rounds=1)
    assert (result.assignments.label == NOTES.topic.replace("baking", "cooking")).all()


@pytest.mark.parametrize("k", [2, 5])
def test_there_are_exactly_k_classes_even_if_the_model_miscounts(cluster, k):
    assert len(cluster(Author(topic_of), k=k).codebook.classes) == k


def test_150_classes_in_a_small_context(cluster, engine):
    random = np.random.default_rng(0)
    truth = [f"intent{at}" for at in range(150)] * 10
    texts = [" ".join([name, *(f"{name}w{word}" for word in random.choice(8, 4))]) for name in truth]
    result = cluster(Author(topic_of), texts, k=150, budget=450)
    assert len(result.codebook.classes) == 150
    assert result.summary["discovery"]["kept"]
    assert (result.assignments.label == truth).mean() > 0.9
    written = [each for each in engine.requests if isinstance(each, Write)]
    assert max(len(each.prompt.message) / 3 + each.max_tokens for each in written) <= 4096


def _at_random(salt):
    return lambda text: f"kind {zlib.crc32((salt + text).encode()) % 3}"


@pytest.mark.parametrize(
    ("author", "flaw"),
    [
        (Author(_at_random("alone"), _at_random("among others")), "differently each time"),
        (Author(_at_random("always the same")), "told nothing of other documents"),
        (Author(lambda _: "nothing", topic_of), "fitted none"),
        (Author(lambda text: "rare" if "comet star" in text else "usual"), "very few of its classes"),
        (Author(topic_of, lambda _: None), "no usable codebook"),
    ],
)
def test_a_weak_model_leaves_the_start(cluster, author, flaw):
    result = cluster(author, k=3)
    assert flaw in result.summary["discovery"]["verdict"]
    assert adjusted_rand_score(NOTES.topic, result.assignments.cluster) == 1
    assert not result.summary["llm"]["skipped"]
    assert not result.summary["trust"]["weight"]
    assert all(each.description.startswith("Keywords: ") for each in result.codebook.classes)


def test_the_model_makes_the_broad_level_too(cluster):
    def class_of(text):
        return f"{topic_of(text)} {kind_of(text)}"

    result = cluster(Author(class_of, parent_of=lambda name: f"{name.split()[1]}s"), levels=2, budget=150)
    assert len(result.codebook.classes) == 9
    assert (result.assignments.parent == NOTES.kind + "s").mean() > 0.95


def reply_to(body, author):
    message = message_of(body)
    if step_of(message):
        return author.write(message, ())
    if documents := documents_in(body):
        said = {at: text.partition("of the topic ")[2] or author.class_of(text) for at, text in documents.items()}
        return {"answers": [{"number": at, "topic": topic} for at, topic in said.items()]}
    options = json.loads(re.search(r"above\? (.*)", message)[1])
    return {
        "answer": next(each for each in options if each == author.class_of(re.findall("Document: (.*)", message)[0]))
    }


@pytest.mark.usefixtures("nothing_local")
def test_through_batch_files_it_takes_at_most_five_round_trips(tmp_path):
    author, trips = Author(kind_of, parent_of=lambda name: "selling" if name == "advert" else "talking"), 0
    options = {"k": 3, "budget": 300, "encoder": "tfidf", "model": "hosted", "batch": tmp_path, "out": tmp_path / "run"}
    for trips in range(7):  # noqa: B007
        try:
            result = gclr.cluster(NOTES.text, levels=2, **options)
            break
        except gclr.AnswersNeeded as waiting:
            (file,) = waiting.files
            with file.with_name(file.name.replace("requests", "results")).open("w") as results:
                for line in lines_of(file):
                    message = {"content": json.dumps(reply_to(line["body"], author))}
                    response = {"status_code": 200, "body": {"choices": [{"message": message}]}}
                    print(json.dumps({"custom_id": line["custom_id"], "response": response}), file=results)
    assert trips == 5
    assert (result.assignments.label == NOTES.kind).all()
    assert set(result.assignments.parent) == {"selling", "talking"}


def test_an_endpoint_with_a_small_context_gets_smaller_batches(server):
    author = Author(kind_of)

    def trouble(body):
        if "Rain is expected" in message_of(body):  # gclr's check for an outage
            return None
        if len(message_of(body)) > 6000:
            return 400, "This model's maximum context length is 4096 tokens."
        return {"wrap": lambda _: json.dumps(reply_to(body, author)), "logprobs": None}

    server.trouble = trouble
    result = gclr.cluster(NOTES.text, k=3, budget=150, encoder="tfidf", model="served", endpoint=server.url)
    assert (result.assignments.label == NOTES.kind).mean() > 0.97


def test_a_dry_run_counts_the_codebook_and_the_questions(tmp_path):
    forecast = gclr.dry_run("cluster", NOTES.text, k=3, budget=90, encoder="tfidf", model="hosted", batch=tmp_path)
    steps = [(step.what, step.calls) for step in forecast.steps]
    assert steps == [("write the codebook", 2), ("predict classes", 90 + 4)]  # if the four bundles are all in vain


def test_a_surplus_class_joins_its_likest_and_a_missing_one_is_unlike_the_others():
    tea, coffee, green = (
        Draft(name, "", frozenset(own)) for name, own in (("Tea", {0, 1}), ("Coffee", {2, 3}), ("Green tea", {4}))
    )
    assert resized([tea, coffee, green], 2, []) == [Draft("Tea", "", frozenset({0, 1, 4})), coffee]
    assert resized([tea], 2, [tea, green, coffee]) == [tea, coffee]


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("Bills on U.S. trade", "Bills on U.S. trade."),
        ("Bills on trade. They set the duties on goods that come from", "Bills on trade."),
        ("Bills on the U.S. Army, which set the pay of soldiers and the", ""),
    ],
)
def test_a_sentence_that_was_cut_off_is_dropped(written, kept):
    assert whole_sentences(written, 62) == kept
