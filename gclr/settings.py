"""Every setting that can change a result. `--config`, `--set`, sweeps and Python keywords all use these names."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic
import yaml
from pydantic import Field

from gclr.errors import GclrError

BUILT_IN_METHODS = ("diffusion", "dmon", "mincut", "diffpool", "dinknet")
MAX_CLUSTERS = 1000
NO_MODEL = "none"

Share = Annotated[float, Field(ge=0, le=1)]
Percentile = Annotated[float, Field(ge=0, le=100)]
Parsed = TypeVar("Parsed", bound=pydantic.BaseModel)

# What `preset` stands for. A setting that the user gives wins over it.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "method": "mincut",
        "link_weight": 1.0,
        "query": "entropy",
        "calibrate": False,
        "linked_documents": 0,
        "refine_names": False,
        "ensemble": "paper",
        "llm_percentile": 20.0,
        "gnn_percentile": 20.0,
    },
}


class StrictModel(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelSettings(StrictModel):
    model: str | None = Field(None, description="A Hugging Face name, a folder, or `none`. Unset: by hardware.")
    backend: Literal["transformers", "vllm"] | None = Field(
        None, description="Unset: vLLM on GPUs where it is installed, else transformers."
    )
    device: Literal["auto", "cpu", "gpu"] = Field(
        "auto", description="Whether workers get GPUs. Say `gpu` on a cluster whose GPU workers start from zero."
    )
    dtype: Literal["float32", "bfloat16", "float16"] | None = Field(
        None, description="The model's number format. Unset: the fastest on this hardware."
    )
    context_tokens: int = Field(4096, ge=256, description="The longest prompt and reply. Documents are cut to fit.")
    tensor_parallel: int = Field(1, ge=1, description="GPUs that share each layer of one vLLM engine.")
    pipeline_parallel: int = Field(1, ge=1, description="Pipeline stages of one vLLM engine.")
    max_replicas: int = Field(1, ge=1, description="The most engines that the pool grows to.")


class ClusterSettings(ModelSettings):
    preset: Literal["default", "paper"] = Field("default", description="`paper` turns our additions to GCLR off.")
    seed: int = Field(0, ge=0, lt=2**31, description="Decides every random choice.")

    # The start
    k: int | None = Field(None, ge=2, le=MAX_CLUSTERS, description="The number of clusters. Unset: chosen.")
    encoder: str | None = Field(
        None, description="A sentence-transformers model, or `tfidf`. Unset: the `embedding` column, else MiniLM."
    )
    method: str = Field("diffusion", description=f"{', '.join(BUILT_IN_METHODS)}, or `package.module:Class`.")
    link_weight: Share | None = Field(None, description="0 ignores the links, 1 relies on them. Unset: measured.")
    epochs: int = Field(200, ge=1, description="Training steps of a GNN's start.")

    # Asking
    budget: int | str = Field("10%", description="The most nodes to ask about: a count or a percentage.")
    answers: Path | None = Field(None, description="A table (`id`, `label`) to consult in place of the model.")
    rounds: int = Field(1, ge=1, le=100, description="Rounds of asking and fine-tuning that share the budget.")
    query: Literal["cover", "entropy", "least_confidence", "margin", "random"] = Field(
        "cover", description="How the nodes to ask about are picked."
    )
    prompt: Literal["concepts", "incontext", "triplet"] = Field("concepts", description="The kind of question.")
    about: str | None = Field(
        None, max_length=2000, description="A sentence on what the documents are and what to group them by."
    )
    abstain: bool = Field(True, description="Offer the model an answer that means 'cannot tell'.")
    reason: bool = Field(False, description="Have the model write its reasoning before it chooses; twice the calls.")
    calibrate: bool = Field(True, description="Remove the model's prior liking for some names.")
    document_characters: int | None = Field(
        None, ge=20, description="How much of a node's text the model reads. Unset: 200 on a CPU, 2,000 on GPUs."
    )
    linked_documents: int = Field(2, ge=0, le=20, description="Linked documents whose openings the model also reads.")
    refine_names: bool = Field(True, description="Have the model rename clusters whose names are vague or overlap.")
    templates: Path | None = Field(None, description="A folder of prompt templates that replace ours, by file name.")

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

    @pydantic.model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        return PRESETS.get(str(values.get("preset")), {}) | values if isinstance(values, dict) else values

    @pydantic.field_validator("budget", mode="before")
    @classmethod
    def _check_budget(cls, value: Any) -> int | str:
        text = str(value).replace(" ", "")
        if re.fullmatch(r"[0-9]+", text):
            return int(text)
        if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and float(text[:-1]) <= 100:
            return text
        raise ValueError("give a count, such as 200, or a percentage from 0% to 100%")

    @pydantic.field_validator("method")
    @classmethod
    def _check_method(cls, value: str) -> str:
        if value not in BUILT_IN_METHODS and not re.fullmatch(r"\w[\w.]*:\w+", value):
            raise ValueError(f"choose {', '.join(BUILT_IN_METHODS)} or package.module:Class")
        return value

    @pydantic.field_validator("answers", "templates")
    @classmethod
    def _absolute(cls, value: Path | None) -> Path | None:
        return value and value.expanduser().resolve()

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
        return self.answers is None if self.model is None else self.model.lower() != NO_MODEL

    def budget_for(self, node_count: int) -> int:
        if isinstance(self.budget, int):
            return min(self.budget, node_count)
        return math.floor(Fraction(self.budget[:-1]) * node_count / 100)


def parse(kind: type[Parsed], values: Mapping[str, Any]) -> Parsed:
    """Validate, and turn the first problem into one line that names the setting."""
    try:
        return kind.model_validate(dict(values))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, kind.model_fields, n=1)
            raise GclrError(f"Unknown setting '{name}'." + (f" Did you mean '{close[0]}'?" if close else "")) from None
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            raise GclrError(f"The setting '{name}' is required.") from None
        subject = f"Bad setting {name} = {problem['input']!r}" if name else "Bad settings"
        raise GclrError(f"{subject}: {reason}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.expanduser().read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise GclrError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict | None):
        raise GclrError(f"{path} must hold 'name: value' lines.")
    return content or {}


def cluster_settings(config: str | Path | None, overrides: Mapping[str, Any]) -> ClusterSettings:
    return parse(ClusterSettings, (read_yaml(Path(config)) if config else {}) | dict(overrides))


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """`--set NAME=VALUE` options. Values stay text for validation to convert; an empty one means unset."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise GclrError(f"--set takes NAME=VALUE, not {assignment!r}.")
        values[name.strip().replace("-", "_")] = value or None
    parse(ClusterSettings, values)  # only settings may pass, not other keywords of `cluster`
    return values
