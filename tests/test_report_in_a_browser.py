"""report.html in headless Chromium."""

import shutil

import pandas as pd
import pytest

import gclr
from tests.helpers import TOPICS, topic_tables
from tests.scripted_reader import writes_from_what_it_sees

pytestmark = pytest.mark.outside
SLY = "</script><img src=x onerror=hacked=1><b>"
NODES, EDGES = topic_tables()
NODES = NODES.assign(text=NODES.text + " " + SLY)
NODES.loc[60] = ["<i>id</i>", "astronomy comet unheardof", "astronomy"]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the path"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as running:
        yield running


@pytest.fixture
def opened(browser):
    problems, requests = [], []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: requests.append(request.url))

        def open_report(result):
            page.goto((result.folder / "report.html").as_uri())
            return page

        yield open_report
        assert page.evaluate("window.hacked") is None
        assert page.locator("i, img:not([src^='data:'])").count() == 0
    assert problems == []
    assert len([url for url in requests if not url.startswith("data:")]) == 1


def test_the_map_zooms_and_is_searched_and_markup_stays_text(opened, engine, tmp_path):
    def write(request):
        return dict.fromkeys(request.schema["properties"], f"A {SLY} {max(TOPICS, key=request.prompt.message.count)}")

    engine.write = write
    page = opened(gclr.cluster(NODES, EDGES, k=3, model="scripted", encoder="tfidf", budget=0, out=tmp_path / "run"))
    assert all(SLY in name for name in page.locator("article h3").all_inner_texts())
    assert page.locator("article h4").all_inner_texts()[:2] == ["Typical", "Borderline"]

    def picture():
        return page.locator("canvas").evaluate("canvas => canvas.toDataURL()")

    whole = picture()
    page.hover("canvas")
    page.mouse.wheel(0, -300)
    page.wait_for_timeout(200)
    assert picture() != whole
    page.click("#reset")
    assert picture() == whole

    page.fill("#search", "UnheardOf comet")
    assert page.inner_text("#count") == "1 of 61 documents"
    page.click("#found button")
    assert page.inner_text("#detail").startswith("<i>id</i> · A </script>")
    page.fill("#search", "goalkeeper")
    assert page.locator("#found button").count() == NODES.text.str.contains("goalkeeper").sum()
    page.click("#found button")  # which centres the map on it
    chosen = page.inner_text("#detail")
    page.click("#found button:last-child")
    page.hover("canvas", position={"x": 5, "y": 5})
    assert page.inner_text("#detail") != chosen
    assert SLY in page.inner_text("#detail")

    page.click("#reset")
    page.locator("article button").first.click()
    assert page.inner_text("#count") == "21 of 61 documents"


def test_learn_shows_its_curve_and_its_diffs(opened, engine, tmp_path):
    engine.write = lambda request: {
        name: f"{SLY} {said}"[:100] for name, said in writes_from_what_it_sees(request).items()
    }
    page = opened(gclr.learn(NODES, EDGES, encoder="tfidf", steps=2, labels_per_class=6, out=tmp_path / "run"))
    assert page.locator("svg circle").count() == 3
    assert SLY in " ".join(page.locator("ins").all_text_contents())
    assert page.locator("canvas").is_visible()


def test_a_large_graphs_map_is_a_sample(opened, engine, tmp_path, monkeypatch):
    monkeypatch.setattr("gclr.report.atlas.MAPPED_NODES", 10)
    options = {"codebook": list(TOPICS), "hide_labels": True, "encoder": "tfidf", "budget": 30}
    text = opened(gclr.label(NODES, EDGES, out=tmp_path / "run", **options)).inner_text("body")
    assert "hold a sample of" in text
    assert "Trust was" in text
    assert "Tokens read" in text


def test_a_sweep_has_its_plot_and_its_table(opened, tmp_path):
    (tmp_path / "sweep.yaml").write_text(f"grid: {{about: ['{SLY}', plain]}}\nseeds: [0]")
    page = opened(gclr.sweep(tmp_path / "sweep.yaml", NODES, k=3, encoder="tfidf", model="none", out=tmp_path / "run"))
    assert page.locator("img").evaluate("image => image.naturalWidth") > 100
    assert "about=</script>" in page.inner_text("table")


def test_it_opens_with_sizes_quality_and_news_and_stays_short_with_150_classes(opened, tmp_path):
    names = [f"{SLY} intent{at}" for at in range(150)]
    texts = [f"intent{at} word{at} more{row % 7}" for at in range(150) for row in range(4 + at // 30)]
    nodes = pd.DataFrame({"text": texts, "shop": [f"{SLY}{at % 3}" for at in range(len(texts))]})
    page = opened(gclr.label(nodes, codebook=names, by="shop", encoder="tfidf", model="none", out=tmp_path / "run"))
    assert [each.split()[1] for each in page.locator("h2").all_inner_texts()[:4]] == ["large", "good", "is", "by"]
    assert page.locator(".sizes .bar div:visible").count() == 15
    assert "node" not in page.inner_text("body").lower().split("cost")[0]
    assert page.evaluate("document.body.scrollHeight") < 3000
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.click("#sizes summary")
    page.locator("#sizes a").last.click()
    assert page.locator("article:target").is_visible()
