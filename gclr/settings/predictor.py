"""The settings of VGRL's enhancer and predictor, which `learn` and `label` share."""

from typing import Any, Literal

import pydantic
from pydantic import Field

from gclr.settings.shared import RunSettings
from gclr.settings.sources import FileOrUri


class PredictorSettings(RunSettings):
    # The enhancer
    context: Literal["summary", "excerpts", "node"] | None = Field(
        None,
        description="What is read of the neighbours. Unset: a summary (`label`: excerpts), unless the links mislead.",
    )
    hops: int = Field(1, ge=1, le=5, description="How many links away a neighbour may be.")
    neighbours: int = Field(5, ge=1, le=50, description="The most neighbours read: a seeded sample, nearest first.")
    neighbour_labels: bool = Field(True, description="Tell the predictor the classes of neighbours that it may know.")

    # The predictor
    reasoning: Literal["none", "zero_shot", "one_shot"] = Field(
        "none", description="Have the predictor reason before it decides, unaided or after one worked example."
    )
    example: FileOrUri | None = Field(None, description="A text file with your worked example, for `one_shot`.")
    word_weight: float = Field(
        3.0, ge=0, description="How much a description's words count beside the class's name; 0 scores names alone."
    )
    temperature: float = Field(0.1, ge=0, le=2, description="Of the optimizer, the summarizer and the reasoning.")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _imply_one_shot(cls, values: Any) -> Any:
        return {"reasoning": "one_shot"} | values if isinstance(values, dict) and values.get("example") else values
