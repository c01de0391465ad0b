"""summary.json of `cluster`, `label` and `learn`. A field that an older format lacks has a default."""

import platform
from importlib import metadata
from typing import Any, Literal

import pydantic

from gclr.codebook import Codebook, Concept, spoken

_PACKAGES = ("gclr", "ray", "torch", "torch-geometric", "transformers", "sentence-transformers", "scikit-learn", "vllm")


class _Part(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow", defer_build=True)  # what an older gclr wrote is kept


class GraphSummary(_Part):
    nodes: int
    edges: dict[str, int]


class FeatureSummary(_Part):
    encoder: dict[str, Any] | None
    encoded: int


class LinkSummary(_Part):
    weight: float
    verdict: str = ""
    context: str | None = None


class TrustSummary(_Part):
    weight: float = 0
    verdict: str = ""
    predictability: float | None = None
    stands: bool = True  # whether an asked node keeps its answer

    @property
    def is_overruled(self) -> bool:
        return not self.stands and self.weight < 0.5


class SetAsideSummary(_Part):
    """Numbers of documents. That of near-duplicates is estimated in a large graph."""

    markup: int
    boilerplate: int
    near_duplicates: int
    non_answers: int
    passages: list[str] = []  # the commonest of the boilerplate


class DiscoverySummary(_Part):
    kept: bool
    verdict: str


class ClassSummary(_Part):
    """A class keeps its number through corrections. Until the first, that is its place in the list."""

    name: str
    description: str
    parent: str | None = pydantic.Field(None, exclude_if=lambda parent: parent is None)
    other: bool = pydantic.Field(False, exclude_if=lambda other: not other)
    size: int
    cluster: int | None = None
    keywords: list[str] | None = None
    examples: int | None = None
    number: int | None = None
    absorbed: list[int] = []
    split_from: list[int] = []
    new: bool = False  # whether the last update added it


class LlmSummary(_Part):
    model: dict[str, Any] | None
    optimizer_model: dict[str, Any] | None = None
    asked: int
    answered: int
    rounds: int | None = None
    unspent: int = 0
    calls: int
    cached: int
    failed: int
    prompt_tokens: int
    output_tokens: int
    skipped: int = 0
    skipped_ids: list[str] = []
    last_error: str | None = None
    engine_loads: int = 0


class Share(_Part):
    """With a 95% interval, if a fair sample of `checked` nodes gave it."""

    estimate: float
    low: float | None = None
    high: float | None = None
    checked: int = 0


class TargetSummary(_Part):
    share: float
    proven: bool


class AuditedClass(_Part):
    share: Share  # of all nodes, corrected for errors
    precision: Share | None


class SafeLabels(Share):
    """The accuracy of the labels that have this `confidence` or more, which are `accepted` of all."""

    confidence: float
    accepted: float


class AccuracySummary(Share):
    classes: dict[str, AuditedClass]
    safe: SafeLabels | None


class UpdateSummary(_Part):
    added: int
    changed: int
    sizes: dict[int, int]  # among those, by the number that each class had then
    settings: dict[str, Any]
    corrections_before: int = 0


class ShardSummary(_Part):
    folder: str
    shard_nodes: int


class StepSummary(_Part):
    step: int
    validation_accuracy: float | None
    accepted: bool


class Summary(_Part):
    format_version: int
    method_version: int = 1
    command: Literal["cluster", "label", "learn"]
    settings: dict[str, Any]
    versions: dict[str, str]
    graph: GraphSummary
    features: FeatureSummary
    links: LinkSummary
    trust: TrustSummary = pydantic.Field(default_factory=TrustSummary)
    views: dict[str, float] = {}
    set_aside: SetAsideSummary | None = None
    classes: list[ClassSummary]
    metrics: dict[str, Any] | None
    agreement: Share | None = None
    target: TargetSummary | None = None
    accuracy: AccuracySummary | None = None
    updates: list[UpdateSummary] = []
    is_refitted: bool = False
    is_model_current: bool | None = None  # False if it knows nothing of a split or a person's labels
    llm: LlmSummary
    llm_first_run: LlmSummary | None = None
    corrections: list[str] = []
    renamed: dict[str, str] = {}  # each former name of a class, as spoken, and the one that it has now
    timings: dict[str, float]
    stages: dict[str, dict[str, Any]] = {}
    shards: ShardSummary | None = None  # of a run that is too large for single files
    # Of `cluster`
    k: int | None = None
    k_candidates: list[dict[str, Any]] = []
    members: list[dict[str, Any]] = []
    moved: int = 0
    discovery: DiscoverySummary | None = None
    # Of `label`
    given: int = 0
    unlabelled: int | None = None
    # Of `learn`
    split: dict[str, int] = {}
    step_limit: int = 0
    steps: list[StepSummary] = []
    decided_by: str | None = None

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.classes]

    @property
    def codebook(self) -> Codebook:
        """As the run left it; the user may have edited codebook.yaml since."""
        concepts = (Concept(**each.model_dump(include=set(Concept.model_fields))) for each in self.classes)
        return Codebook(classes=tuple(concepts))

    def present_name(self, name: str) -> str:
        """For a label that was written before its class was renamed or merged."""
        is_present = not self.renamed or spoken(name) in map(spoken, self.names)
        return name if is_present else self.renamed.get(spoken(name), name)

    @property
    def last_step(self) -> str:
        """The command whose form `metrics` and `llm` have. An update labels its documents as `label` does."""
        return "label" if self.updates else self.command

    @property
    def last_settings(self) -> dict[str, Any]:
        return self.updates[-1].settings if self.updates else self.settings

    @property
    def last_corrections(self) -> list[str]:
        """Those since the last step."""
        return self.corrections[self.updates[-1].corrections_before if self.updates else 0 :]

    @property
    def is_multi_label(self) -> bool:
        return bool(self.settings.get("multi_label"))

    @property
    def class_numbers(self) -> list[int]:
        return [place if each.number is None else each.number for place, each in enumerate(self.classes)]

    @property
    def places_by_number(self) -> list[int]:
        """For every number ever given out, the place of its class, or of the class that it was merged into."""
        places = {
            number: place
            for place, (each, own) in enumerate(zip(self.classes, self.class_numbers, strict=True))
            for number in (own, *each.absorbed)
        }
        return [places[number] for number in range(len(places))]


def versions() -> dict[str, str]:
    """Of Python and of those packages that are installed: in a job's working folder, gclr itself is not."""
    found = {name: each.version for name in _PACKAGES for each in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}
