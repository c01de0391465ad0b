"""What tells one run from another."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gclr.io.caches import content_key
from gclr.llm.encoder_spec import EncoderSpec
from gclr.llm.spec import ModelSpec
from gclr.llm.templates import file_contents, template_files
from gclr.settings import HARDWARE_SETTINGS, SCALING_SETTINGS, LabelSettings, RunSettings
from gclr.settings.method import METHOD

_NAMING_FILES = {"answers", "codebook", "example", "templates"}


@dataclass(frozen=True)
class RunIdentity:
    """A setting that names a file counts by what is in it."""

    graph: str  # its digest
    settings: RunSettings
    models: Sequence[EncoderSpec | ModelSpec | None]
    characters: int  # that the model reads of a text, which may follow from the hardware
    answers: str | None = None  # the table's digest
    codebook: str | None = None
    example: str | None = None
    code: Sequence[Path] = field(default=())  # of the user's own network

    @property
    def fingerprint(self) -> str:
        """Defaults count too, since they may change; what is unset does not, so that a release may add a setting.

        The number of engines may change. For `label` so may all hardware, so that a long run can move.
        """
        free = HARDWARE_SETTINGS if isinstance(self.settings, LabelSettings) else SCALING_SETTINGS
        facts: dict[str, Any] = vars(self) | {
            "command": type(self.settings).__name__,
            "method": METHOD.version,
            "settings": self.settings.model_dump(mode="json", exclude={*free, *_NAMING_FILES}, exclude_none=True),
            "models": [spec and (spec.name, spec.revision) for spec in self.models],
            "code": file_contents([*template_files(self.settings.templates), *self.code]),
        }
        return content_key({name: value for name, value in facts.items() if value is not None})
