"""The settings of `learn`."""

import math
from typing import Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field

from gclr.settings.predictor import PredictorSettings
from gclr.settings.shared import NO_MODEL, Query
from gclr.settings.sources import CodebookSource


class LearnSettings(PredictorSettings):
    paper_preset: ClassVar[dict[str, Any]] = {
        "context": "summary",
        "neighbour_labels": False,
        "reasoning": "zero_shot",
        "calibrate": False,
        "word_weight": 0.0,
        "steps": 80,
        "accept": "always",
        "terms": False,
        "decide": "llm",
    }

    # The labels
    codebook: CodebookSource | None = Field(None, description="A codebook whose descriptions learning starts from.")
    labels_per_class: int = Field(
        20, ge=1, description="Labels learned from, of each class, where every node has one and there is no `split`."
    )
    validation_nodes: int = Field(200, ge=1, description="The most nodes on which each codebook is tried.")
    hide_labels: bool = Field(False, description="Put predictions in `label` for the held-out nodes too.")

    # Learning
    steps: int | None = Field(
        None, ge=0, le=10_000, description="The most mini-batches. Unset: 10, or enough for two turns of each class."
    )
    batch_size: int = Field(8, ge=1, le=1000, description="Fit nodes in a mini-batch.")
    optimizer: bool = Field(True, description="Without it nothing is proposed, and the codebook stays as it began.")
    summarizer: bool = Field(True, description="Without it a class's proposals are joined as they are.")
    optimizer_model: str | None = Field(None, description="The optimizer's and summarizer's model. Unset: `model`.")
    instructions: str | None = Field(None, max_length=2000, description="Your own instructions to the optimizer.")
    terms: bool = Field(True, description="Show the optimizer each class's distinctive terms, and list them with it.")
    description_characters: int = Field(400, ge=60, le=2000, description="The longest description that is learned.")
    accept: Literal["validated", "always"] = Field(
        "validated", description="Keep an update only if validation does no worse, or always, as the paper does."
    )
    patience: int = Field(3, ge=1, description="Stop after this many validated steps in a row with no better accuracy.")

    # Labelling
    query: Query = Field("random", description="How the nodes for the predictor are picked, within the budget.")
    decide: Literal["auto", "llm", "graph"] = Field(
        "auto", description="Who labels the nodes that the predictor answered for; `auto` is whoever validates better."
    )

    @pydantic.model_validator(mode="after")
    def _check_models(self) -> Self:
        if not self.uses_model and (self.optimizer_model or self.decide == "llm"):
            raise ValueError("optimizer_model and decide=llm need a model, but model is none")
        if (self.optimizer_model or "").lower() == NO_MODEL:
            raise ValueError("to go without the optimizer, set optimizer=false")
        return self

    def step_limit(self, class_count: int) -> int:
        if not (self.optimizer and self.uses_model):
            return 0
        return max(10, math.ceil(2 * class_count / self.batch_size)) if self.steps is None else self.steps
