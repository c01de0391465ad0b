"""The settings of `label`."""

from typing import Any, ClassVar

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
    shortlist: int = Field(40, ge=2, le=200, description="With more classes, a node is offered only its likeliest.")

    @property
    def calls_per_node(self) -> int:
        return 1 + (self.context == "summary") + (self.reasoning != "none")

    @property
    def most_rounds(self) -> int | None:
        return BATCH_ROUND_TRIPS // self.calls_per_node if self.batch and not self.answers else None

    @property
    def uses_model(self) -> bool:
        return self.answers is None and super().uses_model
