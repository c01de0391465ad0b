"""Turn a graph of linked documents into named, explained groups on a budget of LLM calls."""

import importlib
from typing import TYPE_CHECKING, Any

from gclr.errors import GclrError

if TYPE_CHECKING:
    from gclr.workflows.cluster import cluster
    from gclr.workflows.dry_run import dry_run
    from gclr.workflows.explain import explain
    from gclr.workflows.label import label
    from gclr.workflows.learn import learn
    from gclr.workflows.sweep import sweep

__all__ = ["GclrError", "cluster", "dry_run", "explain", "label", "learn", "sweep"]


def __getattr__(name: str) -> Any:
    """Workflows load on first use, so that importing gclr loads neither torch nor Ray."""
    if name in __all__:
        return getattr(importlib.import_module(f"gclr.workflows.{name}"), name)
    raise AttributeError(f"module 'gclr' has no attribute {name!r}")
