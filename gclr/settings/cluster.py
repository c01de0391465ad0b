"""The settings of `cluster`."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field

from gclr.settings.shared import FileOrUri, Query, RunSettings, Share

BUILT_IN_METHODS = ("diffusion", "dmon", "mincut", "diffpool", "dinknet")
MAX_CLUSTERS = 1000

Percentile = Annotated[float, Field(ge=0, le=100)]


class ClusterSettings(RunSettings):
    paper_preset: ClassVar[dict[str, Any]] = {
        "method": "mincut",
        "link_weight": 1.0,
        "query": "entropy",
        "calibrate": False,
        "linked_documents": 0,
        "refine_names": False,
        "ensemble": "paper",
        "llm_percentile": 20.0,
        "gnn_percentile": 20.0,
        "smoothing": 0.0,
    }

    # The start
    k: int | None = Field(None, ge=2, le=MAX_CLUSTERS, description="The number of clusters. Unset: chosen.")
    method: str = Field("diffusion", description=f"{', '.join(BUILT_IN_METHODS)}, or `package.module:Class`.")
    epochs: int = Field(200, ge=1, description="Training steps of a GNN's start.")
    batch_nodes: int = Field(100_000, ge=100, description="On a larger graph, a GNN trains in batches of this size.")

    # Asking
    answers: FileOrUri | None = Field(None, description="A table (`id`, `label`) to consult in place of the model.")
    rounds: int = Field(1, ge=1, le=100, description="Rounds of asking and fine-tuning that share the budget.")
    query: Query = Field("cover", description="How the nodes to ask about are picked.")
    prompt: Literal["concepts", "incontext", "triplet"] = Field("concepts", description="The kind of question.")
    abstain: bool = Field(True, description="Offer the model an answer that means 'cannot tell'.")
    reason: bool = Field(False, description="Have the model write its reasoning before it chooses; twice the calls.")
    linked_documents: int = Field(2, ge=0, le=20, description="Linked documents whose openings the model also reads.")
    refine_names: bool = Field(True, description="Have the model rename clusters whose names are vague or overlap.")

    # Fine-tuning
    ensemble: Literal["trust", "paper"] = Field(
        "trust", description="Members centred on the measured trust, or the paper's fixed α from 0 to 0.5."
    )
    members: int = Field(5, ge=1, le=100, description="Ensemble members, each a Ray Tune trial.")
    trust: Share | None = Field(None, description="0 keeps the start, 1 follows the answers. Unset: measured.")
    alpha: Share | None = Field(None, description="A fixed weight of the answers, for one model and no ensemble.")
    beta: Share | None = Field(None, description="A fixed weight of the pseudo-labels. Unset: 1 − alpha.")
    llm_percentile: Percentile = Field(0, description="Drop answers below this percentile of confidence.")
    gnn_percentile: Percentile = Field(0, description="Drop pseudo-labels below this percentile of confidence.")
    loss: Literal["cross_entropy", "triplet", "infonce"] = Field("cross_entropy", description="The loss on answers.")
    keep_start_loss: bool = Field(False, description="Keep the start's own clustering loss while fine-tuning.")
    smoothing: Share = Field(0.5, description="The neighbours' share in a node's probabilities after feedback.")

    @pydantic.field_validator("method")
    @classmethod
    def _check_method(cls, value: str) -> str:
        if value not in BUILT_IN_METHODS and not re.fullmatch(r"\w[\w.]*:\w+", value):
            raise ValueError(f"choose {', '.join(BUILT_IN_METHODS)} or package.module:Class")
        return value

    @pydantic.model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.trust is not None and (self.fixed_weights or self.ensemble == "paper"):
            raise ValueError("trust sets alpha and beta, so it cannot go with them or with the paper's ensemble")
        return self

    @property
    def fixed_weights(self) -> tuple[float, float] | None:
        if self.alpha is not None:
            return self.alpha, 1 - self.alpha if self.beta is None else self.beta
        return None if self.beta is None else (1 - self.beta, self.beta)

    @property
    def uses_model(self) -> bool:
        """With a table of answers, a model is loaded only if one is named; it then names the clusters."""
        return self.answers is None if self.model is None else super().uses_model
