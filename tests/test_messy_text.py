"""Texts and links as they really come."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import gclr
from benchmarks.generated import planted_graph
from benchmarks.loading import load_graph
from gclr.llm.encoder import embed
from gclr.llm.encoder_spec import EncoderSpec
from gclr.llm.prompt import Document
from gclr.views.boilerplate import Boilerplate
from gclr.views.keywords import distinctive_keywords
from gclr.views.markup import plain
from gclr.views.non_answers import is_non_answer
from gclr.views.words import Words
from tests.helpers import TOPICS, topic_tables
from tests.scripted_reader import whole_text

NODES = topic_tables(60)[0]
SIGNATURES = [
    "Best,\nThe sales desk | Example Ltd | +1 555 0100\nOur offices are closed on public holidays and weekends.",
    "Sent from a mobile device",
    "Regards\nPurchasing\nThis e-mail and any attachments are confidential and may be privileged.",
    "Regards\nShipping\nThis e-mail and any attachments are confidential and may be privileged.",
]
BANNERS = ["CAUTION: This mail came from outside the company. Do not open its links.", "Hello dear support team,"]
WRAPPERS = {
    "signatures": lambda text, random: f"{text}\n\n{random.choice(SIGNATURES)}",
    "signatures on one line": lambda text, random: " ".join(f"{text}. {random.choice(SIGNATURES)}".split()),
    "banners": lambda text, random: f"{random.choice(BANNERS)}\n{text}",
    "a form": lambda text, random: (
        f"What happened: {text}\nBrowser: {random.choice(['Chrome on a desktop', 'Safari'])}"
    ),
    "markup": lambda text, random: random.choice(['<p style="font-family:serif">{}&nbsp;</p>', "{}"]).format(text),
}


def cluster(nodes, edges=None, **chosen):
    return gclr.cluster(nodes, edges, **{"model": "none", "encoder": "tfidf"} | chosen)


def wrapped(kind):
    random = np.random.default_rng(0)
    return NODES.assign(text=[WRAPPERS[kind](text, random) for text in NODES.text])


@pytest.mark.parametrize("kind", WRAPPERS)
def test_boilerplate_and_markup_decide_no_group_and_no_name(kind, tmp_path):
    result = cluster(nodes := wrapped(kind), out=tmp_path / "run")
    assert adjusted_rand_score(nodes.label, result.assignments.cluster) == 1
    assert gclr.explain(result, "000").text == nodes.text[0]
    new = gclr.assign(result, nodes.assign(id=nodes.id + "new", text=nodes.text.str.replace("oven", "oven loaf")))
    assert new.label.equals(result.assignments.label)
    names = " ".join(gclr.split(result, 0).codebook.names).lower().replace(",", "").replace(":", "")
    assert set(names.split()) <= set(" ".join(TOPICS.values()).split())
    assert "Ignored" in (tmp_path / "run" / "report.html").read_text()


def test_what_recurs_is_still_learned_and_shown_if_it_is_what_is_asked_about(engine):
    nodes = wrapped("a form").assign(label=None)
    truth = np.where(nodes.text.str.contains("Safari"), "safari", "chrome")
    engine.choose = lambda request: [
        1 + 20 * (each in whole_text(request).split("Document:")[-1].lower()) for each in request.options
    ]
    result = gclr.label(nodes, codebook=["safari", "chrome"], model="scripted", encoder="tfidf", budget=40)
    assert (result.assignments.label == truth).all()


@pytest.mark.parametrize(
    "text_of",
    [
        lambda row, _: f"Filed under {row.label}\n{row.text}",
        lambda row, random: f"host web-{random.integers(99)} in rack {random.integers(9)}: {TOPICS[row.label]}",
        lambda row, random: f"{TOPICS[row.label]}. {' '.join(random.choice(list('abcdefghijklmnopqrst'), 5))}",
    ],
    ids=["it tells of the rest", "there is no rest", "the rest is noise"],
)
def test_a_passage_that_is_the_subject_is_kept(text_of):
    random = np.random.default_rng(0)
    texts = [f"{text_of(row, random)} {random.choice(list('abcdef'))}" for row in NODES.itertuples()]
    boilerplate = Boilerplate.fit(texts)
    assert all(label in boilerplate.strip(text)[0].split()[:9] for text, label in zip(texts, NODES.label, strict=True))


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("<div><style>p {}</style><p>An <b>o</b>ven&nbsp;fire</p>at home<br></div>", "An oven fire\nat home"),
        ("RT @someone: An oven fire https://example.org/1", "An oven fire"),
        ("{color:red}An oven{color} [b]fire[/b] &amp; more", "An oven fire & more"),
        ("Is List<String> allowed in <select> if a < b &c?", "Is List<String> allowed in <select> if a < b &c?"),
        ("Why is <div></div> empty?", "Why is <div></div> empty?"),
        ("https://example.org/oven", "https://example.org/oven"),
    ],
)
def test_markup_goes_and_text_stays(text, read):
    assert plain(text) == read


def test_cleaning_can_be_turned_off():
    nodes = wrapped("signatures")
    result = cluster(nodes, clean=False, k=3)
    assert adjusted_rand_score(nodes.label, result.assignments.cluster) < 0.9
    assert result.summary["set_aside"]["boilerplate"] == 0
    assert gclr.assign(result, nodes.assign(id=nodes.id + "new", text=nodes.text + " ")).label.equals(
        result.assignments.label
    )


def test_reposts_make_no_groups_and_are_asked_about_once(engine):
    copies = pd.concat([NODES[::15]] * 25, ignore_index=True)
    reposts = copies.assign(
        id=copies.index + 1000,
        text=[f"RT @u{at}: {text} https://example.org/{at}" for at, text in enumerate(copies.text)],
    )
    nodes = pd.concat([NODES, reposts]).astype({"id": str})
    assert adjusted_rand_score(nodes.label, cluster(nodes).assignments.cluster) == 1
    nearly = nodes.assign(text=nodes.text + [f" #{at}" for at in range(len(nodes))])
    assert len(cluster(nearly).codebook.classes) == 3
    for budget in (100, "100%"):
        engine.requests.clear()
        options = {
            "model": "scripted",
            "encoder": "tfidf",
            "budget": budget,
            "trust": 1,
            "seed": 1,
            "about": str(budget),
        }
        result = gclr.label(nodes, codebook=list(TOPICS), hide_labels=True, **options)
        assert len(engine.requests) == (100 if budget == 100 else NODES.text.nunique())
    assert result.assignments.llm_label.notna().all()


@pytest.mark.parametrize("k", [None, 4])
def test_non_answers_are_one_group(k):
    fillers = ["n/a", "Nothing to add.", "I don't know", "-", "", "No comment"] * 12
    result = cluster([*NODES.text, *fillers], k=k)
    assert adjusted_rand_score([*NODES.label, *["none"] * len(fillers)], result.assignments.cluster) == 1
    assert result.assignments.label.iloc[-1] == "No content"
    renamed = gclr.rename(result, "No content", "Empty")
    assert gclr.assign(renamed, ["Not really sure", "baking dough oven"]).label.tolist() == [
        "Empty",
        renamed.assignments.label[60],
    ]


@pytest.mark.parametrize("text", ["Price", "Too slow", "No signal", "Not working", "404", "👎", "贵"])
def test_a_short_answer_is_still_an_answer(text):
    assert not is_non_answer(text)


def test_a_long_text_counts_as_a_whole_at_a_bounded_cost():
    class Nothing(dict):
        def get(self, _keys):
            return {}

        put = dict.update

    read = []

    def encoder(_spec, texts):
        read.extend(texts)
        yield (
            np.arange(len(texts)),
            np.array([[text[:500].count(word) for word in ("cover", "oven")] for text in texts]),
        )

    text = "cover " * 400 + "oven " * 200_000
    (vector,), _ = embed([text], 1, EncoderSpec("counting", "", "float32", piece_bytes=2000), encoder, Nothing(), None)
    assert vector[1] > 3 * vector[0] > 0
    assert sum(map(len, read)) < 20_000
    shown = Document.digest(text, 600).text
    assert len(shown) <= 600
    assert shown.startswith("cover")
    assert shown.endswith("oven")


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["請求書が届きません。", "請求書について教えてください。", "請求書の宛名"], {"請求書"}),
        (["क्रिकेट टीम जीती", "आज क्रिकेट होगा"], {"क्रिकेट"}),
        (["ฉันลืมบัญชี", "บัญชีถูกปิด"], {"บัญชี"}),
    ],
)
def test_keywords_are_whole_words(texts, words):
    assert set(distinctive_keywords([texts, ["something else", "another thing"]])[0][:1]) == words


def test_a_word_keeps_its_vowel_signs():
    assert Words.fit(["क्रिकेट टीम"] * 2)[0].vocabulary == ["क्रिकेट", "टीम"]


def authored(per_paper, purity, seed=0):
    graph = planted_graph(600, 4, words=12, fuzziness=0.35, seed=seed)
    nodes, random = (
        pd.DataFrame({"id": graph.ids, "text": graph.texts, "label": graph.given_labels}),
        np.random.default_rng(seed),
    )
    fields = sorted(set(nodes.label))
    pairs = [
        (row.id, f"{row.label if random.random() < purity else random.choice(fields)} author {random.integers(12)}")
        for row in nodes.itertuples()
        for _ in range(per_paper)
    ]
    return nodes, pd.DataFrame(pairs, columns=["src", "dst"])


def score(nodes, edges=None, **chosen):
    return adjusted_rand_score(nodes.label, cluster(nodes, edges, k=4, **chosen).assignments.cluster)


def test_authors_connect_their_papers_with_or_without_a_row():
    nodes, edges = authored(3, 1.0)
    assert score(nodes) < 0.7 < 0.95 < score(nodes, edges) == score(nodes, edges.set_axis(["dst", "src"], axis=1))
    authors = pd.DataFrame({"id": edges.dst.unique(), "text": ""})
    result = cluster(pd.concat([nodes, authors]), edges, k=4)
    assert adjusted_rand_score([*nodes.label, *authors.id.str[:7]], result.assignments.cluster) > 0.95


def test_an_author_without_a_row_links_a_new_paper_to_the_old_ones():
    nodes, edges = authored(3, 1.0)
    is_new = edges.src.isin(nodes.id[500:])
    run = cluster(nodes[:500], edges[~is_new], k=4)
    meant = run.assignments.groupby(nodes.label).label.agg(lambda labels: labels.mode()[0])
    for paper in nodes[500:506].itertuples():
        new = gclr.assign(run, pd.DataFrame({"id": [paper.id], "text": "unheard of"}), edges[edges.src == paper.id])
        assert new.label[0] == meant[paper.label]


@pytest.mark.parametrize("as_cliques", [False, True])
def test_links_by_a_loose_tag_do_no_worse_than_none(as_cliques):
    nodes, edges = authored(1, 0.4)
    nodes["text"] = planted_graph(600, 4, words=30, fuzziness=0.1).texts
    if as_cliques:
        edges = edges.merge(edges, on="dst")[["src_x", "src_y"]].set_axis(["src", "dst"], axis=1)
    assert score(nodes, edges) > score(nodes) - 0.03 > score(nodes, edges, link_weight=1) + 0.2


@pytest.mark.parametrize("size", [2, 3, 8, 9, 500])
def test_the_members_of_a_hub_get_a_few_equal_links_each(size):
    ids = list(map(str, range(size + 1)))
    graph = load_graph(pd.DataFrame({"id": ids, "text": ids}), pd.DataFrame({"src": ids[:size], "dst": "tag"}))
    assert np.diff(graph.adjacency.indptr).tolist() == [min(size - 1, 8)] * size + [0]
    assert np.allclose(graph.adjacency.data, 1)
