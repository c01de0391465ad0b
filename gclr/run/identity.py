"""What tells one run from another on the same graph."""

from collections.abc import Sequence
from typing import Any

from gclr.io.caches import content_key
from gclr.llm.encoder import EncoderSpec
from gclr.llm.spec import ModelSpec
from gclr.settings import RunSettings
from gclr.settings.method import METHOD


def run_identity(
    settings: RunSettings, left_out: set[str], models: Sequence[EncoderSpec | ModelSpec | None], *contents: Any
) -> str:
    """Defaults count too, since they may change; what is unset does not, so that a release may add a setting.

    Settings that name a file are left out for its `contents`.
    """
    return content_key(
        type(settings).__name__,
        METHOD.version,
        settings.model_dump(mode="json", exclude=left_out, exclude_none=True),
        [spec and (spec.name, spec.revision) for spec in models],
        *contents,
    )
