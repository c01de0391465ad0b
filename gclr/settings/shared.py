"""The settings that all commands have."""

import json
import math
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field

from gclr.settings.columns import ColumnSettings
from gclr.settings.parsing import StrictModel
from gclr.settings.sources import FileOrUri, TableSource

NO_MODEL = "none"
# These change no result, so they may differ between a run and its repeat.
SCALING_SETTINGS = (
    *("min_replicas", "max_replicas", "idle_seconds", "gpu_memory", "shard_nodes"),
    *("concurrency", "token_cap", "timeout_seconds", "batch", "input_price", "output_price"),
)
HARDWARE_SETTINGS = (*SCALING_SETTINGS, "device", "tensor_parallel", "pipeline_parallel")
BATCH_ROUND_TRIPS = 4
_CPU_CHARACTERS, _GPU_CHARACTERS = 200, 2000


Share = Annotated[float, Field(ge=0, le=1)]
FullPath = Annotated[Path, pydantic.AfterValidator(lambda path: path.expanduser().resolve())]
JsonObject = Annotated[
    dict[str, pydantic.JsonValue],
    pydantic.BeforeValidator(lambda given: json.loads(given) if isinstance(given, str) else given),
]
Query = Literal["cover", "entropy", "least_confidence", "margin", "random"]


class ModelSettings(StrictModel):
    model: str | None = Field(None, description="A Hugging Face name, a folder, or `none`. Unset: by hardware.")
    endpoint: str | None = Field(None, description="An OpenAI-compatible server's URL, such as `http://host:8000/v1`.")
    batch: FileOrUri | None = Field(None, description="A folder in which to exchange batch files with the model.")
    request_fields: JsonObject | None = Field(
        None, description="More fields for each request to an endpoint or in a batch, as JSON. A null removes ours."
    )
    model_version: str | None = Field(
        None, description="Any text. Change it when the weights change under the same name, to ask afresh."
    )
    timeout_seconds: float = Field(300, gt=0, description="How long a call to an endpoint may take.")
    concurrency: int = Field(8, ge=1, le=512, description="The most calls that are open at an endpoint.")
    token_cap: int = Field(10_000_000, ge=1, description="The most tokens that one command spends at an endpoint.")
    input_price: float | None = Field(None, ge=0, description="Of a million tokens read, for a dry run to add up.")
    output_price: float | None = Field(None, ge=0, description="Of a million tokens written, likewise.")
    backend: Literal["transformers", "vllm"] | None = Field(
        None, description="Unset: vLLM on GPUs where it is installed, else transformers."
    )
    device: Literal["auto", "cpu", "gpu"] = Field(
        "auto", description="Whether GPUs are used. Say `gpu` on a cluster whose GPU workers start from zero."
    )
    dtype: Literal["float32", "bfloat16", "float16"] | None = Field(
        None, description="The model's number format. Unset: the fastest on this hardware."
    )
    context_tokens: int = Field(4096, ge=256, description="The longest prompt and reply. Documents are cut to fit.")
    tensor_parallel: int = Field(1, ge=1, description="GPUs that share each layer of one vLLM engine.")
    pipeline_parallel: int = Field(1, ge=1, description="Pipeline stages of one vLLM engine.")
    gpu_memory: float = Field(0.85, gt=0, le=1, description="The share of each GPU's memory that vLLM takes.")
    min_replicas: int = Field(0, ge=0, description="The engines that stay while the pool is idle.")
    max_replicas: int = Field(1, ge=1, description="The most engines that the pool grows to.")
    idle_seconds: float = Field(120, ge=1, description="How long a spare engine waits for work on a cluster.")

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError("min_replicas cannot be above max_replicas")
        if self.endpoint and self.batch:
            raise ValueError("give --endpoint or --batch, not both")
        if self.is_hosted and (self.model or NO_MODEL).lower() == NO_MODEL:
            raise ValueError(f"{'a batch' if self.batch else 'an endpoint'} needs the name of its model; give --model")
        if (self.request_fields or {}).keys() & {"model", "messages", "stream"}:
            raise ValueError("request_fields cannot set model, messages or stream")
        return self

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_endpoint(cls, values: Any) -> Any:
        """Of all the values, so that the error does not quote a URL with a key in it."""
        url = values.get("endpoint") if isinstance(values, dict) else None
        if url is not None and not re.fullmatch(r"https?://[^\s@?#/][^\s@?#]*", str(url)):
            raise ValueError(
                "endpoint takes an http or https URL with no password or query; put a key in OPENAI_API_KEY"
            )
        return values

    @property
    def is_hosted(self) -> bool:
        """Whether the model is reached by chat completions, and not loaded by gclr."""
        return bool(self.endpoint or self.batch)

    @property
    def uses_model(self) -> bool:
        return self.model is None or self.model.lower() != NO_MODEL


class RunSettings(ModelSettings, ColumnSettings):
    paper_preset: ClassVar[dict[str, Any]] = {}  # a setting that the user gives wins over it

    preset: Literal["default", "paper"] = Field("default", description="`paper` turns our additions to the paper off.")
    seed: int = Field(0, ge=0, lt=2**31, description="Decides every random choice.")
    encoder: str | None = Field(
        None, description="A sentence-transformers model, or `tfidf`. Unset: the `embedding` column, else by language."
    )
    link_weight: Share | None = Field(None, description="0 ignores the links, 1 relies on them. Unset: estimated.")
    budget: int | str = Field(
        "10%", description="The most nodes to ask about: a count or a percentage. With `answers` or `target`: 100%."
    )
    about: str | None = Field(
        None, max_length=2000, description="A sentence on what the documents are and what to group them by."
    )
    language: str | None = Field(
        None, max_length=40, description="Of the names and descriptions that the model writes."
    )
    calibrate: bool = Field(True, description="Remove the model's prior liking for some names.")
    document_characters: int | None = Field(
        None, ge=20, description="How much of a node's text the model reads. Unset: 200 on a CPU, else 2,000."
    )
    templates: FullPath | None = Field(
        None, description="A folder of prompt templates that replace ours, by file name."
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        # Both need the probability of every option, and a hosted model tells at most those of a few.
        is_hosted = values.get("endpoint") or values.get("batch")
        unscored = {name: 0 for name in ("calibrate", "word_weight") if is_hosted and name in cls.model_fields}
        return unscored | (cls.paper_preset if values.get("preset") == "paper" else {}) | values

    @pydantic.field_validator("budget", mode="before")
    @classmethod
    def _check_budget(cls, value: Any) -> int | str:
        text = str(value).replace(" ", "")
        if re.fullmatch(r"[0-9]+", text):
            return int(text)
        if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and float(text[:-1]) <= 100:
            return text
        raise ValueError("give a count, such as 200, or a percentage from 0% to 100%")

    def budget_for(self, node_count: int) -> int:
        if isinstance(self.budget, int):
            return min(self.budget, node_count)
        return math.floor(Fraction(self.budget[:-1]) * node_count / 100)

    @property
    def reads_whole_graph(self) -> bool:
        """Whether the method cannot work shard by shard."""
        return False

    def characters_read(self, on_gpu: bool) -> int:
        return self.document_characters or (_GPU_CHARACTERS if on_gpu or self.is_hosted else _CPU_CHARACTERS)


class AskingSettings(RunSettings):
    """What `cluster` and `label` share."""

    answers: TableSource | None = Field(None, description="A table (`id`, `label`) to consult in place of the model.")
    query: Literal["adaptive", Query] = Field(
        "adaptive",
        description="How nodes are picked; `adaptive` covers the graph first, then asks about doubtful ones.",
    )
    rounds: int | None = Field(
        None,
        ge=1,
        le=100,
        description="Rounds that share the budget evenly. Unset: up to 7 if `adaptive` (fewer with `batch`), else 1.",
    )
    trust: Share | None = Field(None, description="0 ignores the answers, 1 lets each one stand. Unset: estimated.")
    documents_per_call: int = Field(
        25, ge=1, le=100, description="The most documents that a hosted model is asked about in one call."
    )

    @property
    def most_rounds(self) -> int | None:
        """That the round trips of batch files leave room for."""
        return None

    @property
    def asked_source(self) -> str:
        """As the `source` column calls it."""
        return "answers" if self.answers else "llm"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _use_a_whole_table(cls, values: Any) -> Any:
        return {"budget": "100%"} | values if isinstance(values, dict) and values.get("answers") is not None else values
