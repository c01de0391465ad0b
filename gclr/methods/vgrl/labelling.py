"""A class for every node, from the predictor where it answered and is to decide, and else from the graph model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gclr.evidence.model import Model
from gclr.evidence.table import NO_ANSWER
from gclr.methods.vgrl.predictor import Predictions


def choose_decider(setting: str, validation_accuracy: dict[str, float | None]) -> str:
    """A tie goes to the graph model: the codebook was chosen on the validation nodes, which flatters the predictor."""
    if setting != "auto":
        return setting
    return "llm" if (validation_accuracy["llm"] or 0) > (validation_accuracy["graph"] or 0) else "graph"


@dataclass(frozen=True)
class Labelling:
    graph_model: Model
    by_graph: np.ndarray  # [nodes, classes]
    asked: np.ndarray
    by_llm: Predictions | None  # of the asked nodes
    validation_accuracy: dict[str, float | None]
    decider: str

    @cached_property
    def llm_classes(self) -> np.ndarray:
        classes = np.full(len(self.by_graph), NO_ANSWER)
        if self.by_llm is not None:
            classes[self.asked] = self.by_llm.classes
        return classes

    @property
    def llm_decided(self) -> np.ndarray:
        return (self.llm_classes != NO_ANSWER) & (self.decider == "llm")

    @cached_property
    def probabilities(self) -> np.ndarray:
        probabilities = self.by_graph.copy()
        if self.by_llm is not None:
            probabilities[self.llm_decided] = self.by_llm.probabilities[self.llm_decided[self.asked]]
        return probabilities
