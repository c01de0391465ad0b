"""The settings of `cluster`."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field

from gclr.settings.shared import BATCH_ROUND_TRIPS, NO_MODEL, AskingSettings, Share

BUILT_IN_METHODS = ("discovery", "diffusion", "dmon", "mincut", "diffpool", "dinknet")
MAX_CLUSTERS = 1000
_OF_FINE_TUNING = {"members", "llm_percentile", "gnn_percentile", "loss", "keep_start_loss", "smoothing"}
_OF_GCLR = {"answers", "templates", "prompt", "abstain", "reason", "linked_documents", "refine_names"}

Percentile = Annotated[float, Field(ge=0, le=100)]


class ClusterSettings(AskingSettings):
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
    levels: int = Field(1, ge=1, le=2, description="With 2, the clusters are specific, and each has a broad `parent`.")
    method: str = Field(
        "discovery",
        description=f"{', '.join(BUILT_IN_METHODS)}, or `package.module:Class`. "
        "Without a model, or with `answers`, `templates` or a setting from `prompt` on, the default is diffusion.",
    )
    epochs: int = Field(200, ge=1, description="Training steps of a GNN's start.")
    batch_nodes: int = Field(100_000, ge=100, description="On a larger graph, a GNN trains in batches of this size.")

    # Asking
    prompt: Literal["concepts", "incontext", "triplet"] = Field("concepts", description="The kind of question.")
    abstain: bool = Field(True, description="Offer the model an answer that means 'cannot tell'.")
    reason: bool = Field(False, description="Have the model write its reasoning before it chooses; twice the calls.")
    linked_documents: int = Field(2, ge=0, le=20, description="Linked documents whose openings the model also reads.")
    refine_names: bool = Field(True, description="Have the model rename clusters whose names are vague or overlap.")

    # Fine-tuning
    ensemble: Literal["trust", "paper"] | None = Field(
        None,
        description="Fine-tune members centred on the trust, or with the paper's α from 0 to 0.5. "
        "Unset: `trust` for a GNN or if a setting below is given; else there is no fine-tuning.",
    )
    members: int = Field(5, ge=1, le=100, description="Ensemble members, each a Ray Tune trial.")
    alpha: Share | None = Field(None, description="A fixed weight of the answers, for one model and no ensemble.")
    beta: Share | None = Field(None, description="A fixed weight of the pseudo-labels. Unset: 1 − alpha.")
    llm_percentile: Percentile = Field(0, description="Drop answers below this percentile of confidence.")
    gnn_percentile: Percentile = Field(0, description="Drop pseudo-labels below this percentile of confidence.")
    loss: Literal["cross_entropy", "triplet", "infonce"] = Field("cross_entropy", description="The loss on answers.")
    keep_start_loss: bool = Field(False, description="Keep the start's own clustering loss while fine-tuning.")
    smoothing: Share = Field(0.25, description="The neighbours' share in a node's probabilities after fine-tuning.")

    @pydantic.field_validator("method")
    @classmethod
    def _check_method(cls, value: str) -> str:
        if value not in BUILT_IN_METHODS and not re.fullmatch(r"\w[\w.]*:\w+", value):
            raise ValueError(f"choose {', '.join(BUILT_IN_METHODS)} or package.module:Class")
        return value

    @pydantic.model_validator(mode="before")
    @classmethod
    def _imply_fine_tuning(cls, values: Any) -> Any:
        """And GCLR's flow. Each round of fine-tuning trains an ensemble, so there is one unless more are asked for."""
        if not isinstance(values, dict) or values.get("preset") == "paper":
            return values
        given = {name for name, value in values.items() if value is not None}
        if (
            given & {*_OF_GCLR, *_OF_FINE_TUNING, "ensemble", "alpha", "beta"}
            or str(values.get("model")).lower() == NO_MODEL
        ):
            values = {"method": "diffusion"} | values
        if values.get("method", "discovery") == "discovery":
            return values
        if values["method"] != "diffusion" or given & {"ensemble", "alpha", "beta"}:
            return {"query": "cover"} | values | {"ensemble": values.get("ensemble") or "trust"}
        return {"query": "cover", "ensemble": "trust"} | values if given & _OF_FINE_TUNING else values

    @pydantic.model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.trust is not None and self.has_fixed_weights:
            raise ValueError("trust sets alpha and beta, so it cannot go with them or with the paper's ensemble")
        if self.method == "discovery" and (self.fine_tunes or self.answers is not None):
            raise ValueError("discovery needs a model to ask, and fine-tunes nothing; choose another method")
        if self.levels > 1 and self.k is not None and self.k < 3:
            raise ValueError("two levels need a k of 3 or more")
        return self

    @property
    def fixed_weights(self) -> tuple[float, float] | None:
        if self.alpha is not None:
            return self.alpha, 1 - self.alpha if self.beta is None else self.beta
        return None if self.beta is None else (1 - self.beta, self.beta)

    @property
    def has_fixed_weights(self) -> bool:
        return self.fixed_weights is not None or self.ensemble == "paper"

    @property
    def most_rounds(self) -> int | None:
        """Naming takes a round trip before the questions, and one after them."""
        return (BATCH_ROUND_TRIPS - 2) // (1 + self.reason) if self.batch and not self.answers else None

    @property
    def reads_whole_graph(self) -> bool:
        return self.method not in ("discovery", "diffusion")

    @property
    def fine_tunes(self) -> bool:
        """Whether GCLR's ensemble decides, and not the evidence model."""
        return self.ensemble is not None or self.fixed_weights is not None or self.reads_whole_graph

    @property
    def uses_model(self) -> bool:
        """With a table of answers, a model is loaded only if one is named; it then names the clusters."""
        return self.answers is None if self.model is None else super().uses_model
