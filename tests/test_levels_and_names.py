"""Two levels, the choice of their sizes, and names."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import entropy
from sklearn.metrics import adjusted_rand_score

import gclr
from gclr.codebook import read_codebook
from gclr.errors import GclrError
from gclr.methods.gclr.names import complete_codebook, is_generic
from gclr.methods.gclr.profiles import Profile
from gclr.views.partitions import compression, links_between
from tests.helpers import TOPICS, run_gclr, topic_tables, write_graph

QUIET = {"model": "none", "encoder": "tfidf"}


def nested():
    random, subjects = np.random.default_rng(0), [(topic, own) for topic in TOPICS for own in "abcd"] * 25
    texts = [
        " ".join(
            [
                *random.choice(TOPICS[topic].split(), 6),
                *(f"{own * 3}{topic}{each}" for each in random.choice(list("uvwxyz"), 2)),
            ]
        )
        for topic, own in subjects
    ]
    return pd.DataFrame(
        {"text": texts, "topic": [topic for topic, _ in subjects], "subject": list(map("".join, subjects))}
    )


NESTED = nested()


@pytest.fixture
def run(tmp_path):
    return gclr.cluster(NESTED.text, levels=2, k=12, out=tmp_path / "run", **QUIET)


def parents_of(result):
    """As the codebook on disk has them, which every row must agree with."""
    parents = read_codebook(result.folder / "codebook.yaml").top_level
    assert result.assignments.parent.equals(result.assignments.label.map(parents))
    return parents


def test_specific_clusters_lie_inside_broad_ones(run):
    assert adjusted_rand_score(NESTED.subject, run.assignments.cluster) > 0.6
    assert pd.crosstab(run.assignments.parent, NESTED.topic).gt(0).sum(axis=1).eq(1).all()
    assert 3 <= len(set(parents_of(run).values())) <= 6
    assert (run.folder / "report.html").read_text().count("<details>") == run.assignments.parent.nunique()
    assert gclr.assign(run, [f"{NESTED.text[0]} goal"]).parent[0] == run.assignments.parent[0]


def test_the_command_prints_the_levels(tmp_path):
    folder = write_graph(tmp_path / "notes", NESTED[["text"]])
    done = run_gclr(
        "cluster", folder, "--levels", 2, "--model", "none", "--encoder", "tfidf", "--out", tmp_path / "run"
    )
    parents = read_codebook(tmp_path / "run" / "codebook.yaml").top_level
    assert done.stdout.count("· ") == len(parents) >= 2 * len(set(parents.values())) >= 4


def test_corrections_keep_the_levels_whole(run):
    before = parents_of(run)
    first, other = run.assignments.label[0], run.assignments.label[4]
    assert parents_of(gclr.rename(run, first, "Kicks"))["Kicks"] == before[first]
    parents = parents_of(gclr.rename(run, before[first], "Sport"))
    assert parents["Kicks"] == "Sport" not in (parents[other], *before.values())
    assert [parent for name, parent in parents_of(gclr.split(run, "Kicks")).items() if name.startswith("Kicks")] == [
        "Sport"
    ] * 2
    assert (
        parents_of(gclr.merge(run, [other, run.assignments.cluster[0].item()], name="Mixed"))["Mixed"] == before[other]
    )
    merged = parents_of(gclr.merge(run, ["Sport", before[other]], name="Pastimes"))
    assert merged["Mixed"] == "Pastimes"
    assert "Sport" not in merged.values()
    corrected = gclr.correct(run, pd.DataFrame({"id": ["8"], "label": ["Mixed"]}))
    assert corrected.assignments.parent[8] == "Pastimes"
    with pytest.raises(GclrError, match="is a parent"):
        gclr.merge(run, ["Pastimes", "Mixed"])


@pytest.mark.parametrize("command", ["label", "learn"])
def test_a_codebook_with_parents_gives_a_column_of_them(command):
    codebook = pd.DataFrame({"name": list(TOPICS), "parent": ["Pastimes", "Pastimes", None]})
    nodes = topic_tables()[0]
    result = getattr(gclr, command)(nodes, codebook=codebook, **QUIET)
    assert result.assignments.parent.equals(nodes.label.replace({"football": "Pastimes", "baking": "Pastimes"}))


def test_parents_lead_to_the_top_and_not_in_a_circle():
    chain = [{"name": "a", "parent": "b"}, {"name": "b", "parent": "c"}]
    assert read_codebook(chain).top_level == {"a": "c", "b": "c"}
    with pytest.raises(GclrError, match="circle"):
        read_codebook([*chain, {"name": "c", "parent": "a"}])


def test_small_groups_beside_a_large_one_get_clusters():
    random = np.random.default_rng(0)
    sizes = {f"large{at}": 150 for at in range(5)} | {f"small{at}": 15 for at in range(4)}
    truth = np.repeat(list(sizes), list(sizes.values()))
    texts = [
        " ".join(
            f"{name[:5] if name < 's' and random.random() < 0.6 else name}w{random.integers(25)}" for _ in range(12)
        )
        for name in truth
    ]
    table = pd.crosstab(truth, gclr.cluster(texts, **QUIET).assignments.cluster)
    assert (table.loc["small0":] > table.sum() / 2).any(axis=1).sum() >= 3


def test_compression_is_the_map_equation():
    random = np.random.default_rng(0)
    links, groups = np.triu(random.random((30, 30)) < 0.3, 1).astype(float), random.integers(4, size=30)
    links += links.T
    visits = links.sum(1) / links.sum()
    exits = np.array([links[groups == at][:, groups != at].sum() / links.sum() for at in range(4)])
    inside = [np.append(visits[groups == at], exits[at]) for at in range(4)]
    length = exits.sum() * entropy(exits) + sum(each.sum() * entropy(each) for each in inside)
    assert compression(links_between(groups, groups, sp.csr_array(links), 4)) == pytest.approx(entropy(visits) - length)


@pytest.mark.parametrize(
    ("name", "generic"),
    [
        ("Group 1", True),
        ("Group of documents", True),
        ("Bank Support Messages", True),
        ("Other issues", True),
        ("Bank fees", False),
        ("Document Retrieval Methods", False),
    ],
)
def test_a_name_must_say_something_of_its_own(name, generic):
    assert is_generic(name, ["fee", "charged"], "These are support messages to a bank.") == generic


def test_keywords_stand_in_for_bad_names(engine):
    names = {"football": "Baking and more", "baking": "Baking", "astronomy": "Group 1"}
    engine.write = lambda request: dict.fromkeys(
        request.schema["properties"], names[max(TOPICS, key=request.prompt.message.count)]
    )
    result = gclr.cluster(topic_tables()[0], k=3, budget=0, model="scripted", encoder="tfidf")
    assert sorted(name.split(",")[0] for name in result.codebook.names) == ["Astronomy", "Baking", "Football"]
    assert sum("," in name for name in result.codebook.names) == 2


def test_the_small_default_model_may_not_make_words_up(engine):
    names = {"football": "Football Stadium", "baking": "Baking Landscapes", "astronomy": "Astronomy Methods"}
    engine.write = lambda request: {"topic": names[max(TOPICS, key=request.prompt.message.count)]}
    codebook = gclr.cluster(topic_tables()[0], k=3, budget=0, encoder="tfidf").codebook
    assert set(codebook.names) & set(names.values()) == {"Football Stadium", "Astronomy Methods"}
    assert all(each.description.startswith("Keywords: ") for each in codebook.classes)


def test_equal_keywords_give_names_that_differ_in_a_word():
    names = complete_codebook([Profile(("card", "fee", "atm", "cash"), ())] * 2, {}).names
    assert names == ["Card, fee, atm", "Card, fee, cash"]
