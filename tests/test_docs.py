import re
from pathlib import Path

import pytest
import yaml

from gclr.settings import ClusterSettings, parse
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


@pytest.mark.parametrize("name", ClusterSettings.model_fields)
def test_every_setting_is_documented_as_it_is(name):
    field = ClusterSettings.model_fields[name]
    default = "" if field.default is None else f"`{str(field.default).lower()}`"
    assert f"| `{name}` | {default} | {field.description}" in (ROOT / "docs" / "settings.md").read_text()
