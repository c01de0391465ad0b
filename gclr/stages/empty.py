"""The nodes that nothing places: `cluster` sets them apart as a group of their own."""

import numpy as np

from gclr.io.graph import Graph
from gclr.views.views import Views


def are_empty(graph: Graph, nodes: np.ndarray, views: Views) -> np.ndarray:
    """Non-answers and blank texts, unless links or an embedding tell where they belong."""
    has_text, is_empty = graph.column("has_text", nodes), graph.cleaned_column("is_empty", nodes)
    is_placed = graph.are_linked(nodes) & bool(views.over_links) & (~has_text | (views.link_weight >= 0.5))
    return is_empty & ~is_placed & (has_text | ~views.features.any(1))
