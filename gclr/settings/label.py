"""The settings of `label`."""

from typing import Any, ClassVar

from pydantic import Field

from gclr.settings.predictor import PredictorSettings
from gclr.settings.shared import CodebookSource, FileOrUri, Query, Share


class LabelSettings(PredictorSettings):
    paper_preset: ClassVar[dict[str, Any]] = {
        "context": "summary",
        "neighbour_labels": False,
        "reasoning": "zero_shot",
        "calibrate": False,
        "word_weight": 0.0,
        "trust": 1.0,
    }

    codebook: CodebookSource = Field(description="The classes to choose from. Required.")
    answers: FileOrUri | None = Field(None, description="A table (`id`, `label`) to consult in place of the model.")
    hide_labels: bool = Field(False, description="Use the `label` column only to score the result.")
    min_confidence: Share = Field(0, description="Leave a node without a label if its confidence is below this.")
    query: Query = Field("cover", description="How the nodes to ask about are picked.")
    shortlist: int = Field(40, ge=2, le=200, description="With more classes, a node is offered only its likeliest.")
    trust: Share | None = Field(None, description="0 ignores the answers, 1 lets each one stand. Unset: measured.")

    @property
    def uses_model(self) -> bool:
        return self.answers is None and super().uses_model
