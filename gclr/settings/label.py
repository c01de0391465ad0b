"""The settings of `label`."""

from typing import Any, ClassVar, Self

import pydantic
from pydantic import Field

from gclr.settings.predictor import PredictorSettings
from gclr.settings.shared import BATCH_ROUND_TRIPS, AskingSettings, Share
from gclr.settings.sources import CodebookSource


class LabelSettings(PredictorSettings, AskingSettings):
    paper_preset: ClassVar[dict[str, Any]] = {
        "context": "summary",
        "neighbour_labels": False,
        "reasoning": "zero_shot",
        "calibrate": False,
        "word_weight": 0.0,
        "query": "cover",
        "trust": 1.0,
    }

    codebook: CodebookSource = Field(description="The classes to choose from. Required.")
    hide_labels: bool = Field(False, description="Use the `label` column only to score the result.")
    min_confidence: Share = Field(0, description="Leave a node without a label if its confidence is below this.")
    target: float | None = Field(
        None, gt=0, le=1, description="Ask until this share of the labels is proven to equal what the model would say."
    )
    other: str | None = Field(None, min_length=1, description="The name of a class for what fits nowhere.")
    multi_label: bool = Field(False, description="Let a node have several labels.")
    shortlist: int = Field(40, ge=2, le=200, description="With more classes, a node is offered only its likeliest.")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _imply(cls, values: Any) -> Any:
        """A target is about the answers, so they must stand."""
        if isinstance(values, dict) and values.get("target") is not None:
            return {"budget": "100%"} | values | {"trust": 1.0 if values.get("trust") is None else values["trust"]}
        return values

    @pydantic.model_validator(mode="after")
    def _check_together_for_label(self) -> Self:
        if self.target is not None and not (self.uses_model or self.answers is not None):
            raise ValueError("a target needs a model or a table of answers to agree with")
        if self.target is not None and (self.trust != 1 or self.rounds):
            raise ValueError("a target follows the answers and sizes its own rounds, so leave trust and rounds unset")
        if self.multi_label and self.reasoning != "none":
            raise ValueError("with several labels the model does not reason first; set reasoning=none")
        return self

    @property
    def calls_per_node(self) -> int:
        return 1 + (self.context == "summary") + (self.reasoning != "none")

    @property
    def most_rounds(self) -> int | None:
        return BATCH_ROUND_TRIPS // self.calls_per_node if self.batch and not self.answers else None

    @property
    def uses_model(self) -> bool:
        return self.answers is None and super().uses_model
