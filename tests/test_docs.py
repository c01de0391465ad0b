import re
from pathlib import Path

import pytest
import yaml

from gclr.settings import ClusterSettings, LabelSettings, LearnSettings, parse
from gclr.sweeps.plan import SweepPlan

ROOT = Path(__file__).parents[1]


def code_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_python_example_runs():
    names = {}
    exec(code_block("data.md", "python"), names)
    assert ["bread" in label for label in names["result"].assignments.label] == [True, True, False, False]


def test_the_sweep_example_is_valid():
    plan = parse(SweepPlan, yaml.safe_load(code_block("sweeps.md", "yaml")))
    assert len({parse(ClusterSettings, plan.settings | point) for point in plan.points({})}) == 2 * 2 * 5


@pytest.mark.parametrize("kind", [ClusterSettings, LearnSettings, LabelSettings])
def test_every_setting_is_documented_as_it_is(kind):
    page = (ROOT / "docs" / "settings.md").read_text()
    for name, field in kind.model_fields.items():
        default = "" if field.default is None or field.is_required() else f"`{str(field.default).lower()}`"
        assert f"| `{name}` | {default} | {field.description}" in page


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in path.read_text().lower().replace("-", " ")
