"""gclr as pip installs it, away from the checkout. Its dependencies are this environment's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.outside
ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_and_writes_its_report(tmp_path, source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("gclr-*.whl")
    subprocess.run([*PIP, "install", "--no-deps", "--target", tmp_path / "site", package], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "check": True}
    where = subprocess.run([sys.executable, "-c", "import gclr; print(gclr.__file__)"], capture_output=True, **options)
    assert str(tmp_path) in where.stdout.decode()
    subprocess.run([tmp_path / "site/bin/gclr", "cluster", "scipy", "--model", "none", "--encoder", "tfidf"], **options)
    assert "<canvas" in (tmp_path / "runs/scipy/report.html").read_text("utf-8")

    def data_files(folder):
        return {file.relative_to(folder) for ending in ("jinja", "js") for file in folder.rglob(f"*.{ending}")}

    assert data_files(tmp_path / "site/gclr") == data_files(ROOT / "gclr")
