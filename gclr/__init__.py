"""Turn a graph of linked documents into named, explained groups on a budget of LLM calls."""

import importlib
from typing import TYPE_CHECKING, Any

from gclr.errors import AnswersNeeded, GclrError, GclrWarning

if TYPE_CHECKING:
    from gclr.commands.assign import assign
    from gclr.commands.class_edits import merge, rename, split
    from gclr.commands.cluster import cluster
    from gclr.commands.correct import correct
    from gclr.commands.dry_run import dry_run
    from gclr.commands.explain import explain
    from gclr.commands.export import export
    from gclr.commands.label import label
    from gclr.commands.learn import learn
    from gclr.commands.review import review
    from gclr.commands.sweep import sweep
    from gclr.commands.update import update

__all__ = [
    "AnswersNeeded",
    "GclrError",
    "GclrWarning",
    "assign",
    "cluster",
    "correct",
    "dry_run",
    "explain",
    "export",
    "label",
    "learn",
    "merge",
    "rename",
    "review",
    "split",
    "sweep",
    "update",
]
_SHARED_MODULES = {"merge": "class_edits", "rename": "class_edits", "split": "class_edits"}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Workflows load on first use, so that importing gclr loads neither torch nor Ray."""
    if name in __all__:
        return getattr(importlib.import_module(f"gclr.commands.{_SHARED_MODULES.get(name, name)}"), name)
    raise AttributeError(f"module 'gclr' has no attribute {name!r}")
