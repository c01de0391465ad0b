"""SciPy's reference manual as a graph: functions and classes, linked by "See Also", labelled by subpackage."""

import importlib
import inspect
import re
from typing import Any

import pyarrow as pa

SUBPACKAGES = ("fft", "integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "special", "stats")
_SECTION = re.compile(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", re.MULTILINE)
_CALL_SIGNATURE = re.compile(r"\A\w+\(.*?\)\n\n", re.DOTALL)
_DEPRECATION = re.compile(r"^\.\. deprecated::.*(\n +.*)*", re.MULTILINE)  # some quote a set, in a new order each time
_MARKUP = re.compile(r":\w+:(?=`)|`+|\[\w+\]_|\.\. \w+::")


def load_scipy_docs() -> tuple[pa.Table, pa.Table]:
    documents = {
        (subpackage, name): _SECTION.split(docstring)
        for subpackage in SUBPACKAGES
        for name, docstring in _docstrings(importlib.import_module(f"scipy.{subpackage}")).items()
    }
    pairs = {
        tuple(sorted((".".join(source), ".".join(target))))
        for source, parts in documents.items()
        for target in _see_also(source[0], parts)
        if target in documents and target != source
    }
    nodes = {
        "id": [".".join(key) for key in documents],
        "text": [f"{name}: {_opening(parts[0])}" for (_, name), parts in documents.items()],
        "label": [subpackage for subpackage, _ in documents],
    }
    sources, targets = zip(*sorted(pairs), strict=True)
    return pa.table(nodes), pa.table({"src": sources, "dst": targets})


def _docstrings(module: Any) -> dict[str, str]:
    members = {name: getattr(module, name) for name in sorted(set(module.__all__))}
    return {name: inspect.cleandoc(member.__doc__) for name, member in members.items() if _documented(member)}


def _documented(member: Any) -> bool:
    return callable(member) and bool(member.__doc__)


def _opening(text: str) -> str:
    return " ".join(_MARKUP.sub("", _DEPRECATION.sub("", _CALL_SIGNATURE.sub("", text))).split())


def _see_also(subpackage: str, parts: list[str]) -> list[tuple[str, str]]:
    """`parts` is the opening, then headings and bodies in turn. Indented lines only describe an entry."""
    sections = dict(zip((heading.lower() for heading in parts[1::2]), parts[2::2], strict=True))
    lines = _MARKUP.sub("", sections.get("see also", "")).splitlines()
    entries = [line.split(":")[0] for line in lines if not line.startswith(" ")]
    paths = [name.split(".") for entry in entries for name in re.findall(r"[\w.]*\w", entry)]
    return [(path[-2] if len(path) > 1 else subpackage, path[-1]) for path in paths if path[0] != "numpy"]
