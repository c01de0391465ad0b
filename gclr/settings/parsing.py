"""From files, options and keywords to checked settings."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from gclr.errors import GclrError
from gclr.settings.locations import Location, locate

Parsed = TypeVar("Parsed", bound=pydantic.BaseModel)


class StrictModel(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def parse(kind: type[Parsed], values: Mapping[str, Any]) -> Parsed:
    """Validate, and turn the first problem into one line that names the setting."""
    try:
        return kind.model_validate(dict(values))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise _unknown(name, list(kind.model_fields)) from None
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            raise GclrError(f"The setting '{name}' is required.") from None
        subject = f"Bad setting {name} = {problem['input']!r}" if name else "Bad settings"
        raise GclrError(f"{subject}: {reason}.") from None


def read_yaml(
    path: str | Location, loader: type[yaml.SafeLoader | yaml.BaseLoader] = yaml.SafeLoader
) -> dict[str, Any]:
    try:
        content = yaml.load(locate(path).read_bytes(), loader)
    except (OSError, yaml.YAMLError) as error:
        raise GclrError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict | None):
        raise GclrError(f"{path} must hold 'name: value' lines.")
    return content or {}


def load_settings(kind: type[Parsed], config: str | Path | None, overrides: Mapping[str, Any]) -> Parsed:
    return parse(kind, (read_yaml(config) if config else {}) | dict(overrides))


def parse_assignments(assignments: Sequence[str], *kinds: type[StrictModel]) -> dict[str, Any]:
    """`--set NAME=VALUE` options. Values stay text for validation to convert; an empty one means unset."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise GclrError(f"--set takes NAME=VALUE, not {assignment!r}.")
        values[name.strip().replace("-", "_")] = value or None
    known = [name for kind in kinds for name in kind.model_fields]
    if unknown := [name for name in values if name not in known]:  # such as a workflow's other keywords
        raise _unknown(unknown[0], known)
    return values


def _unknown(name: str, known: list[str]) -> GclrError:
    close = difflib.get_close_matches(name, known, n=1)
    return GclrError(f"Unknown setting '{name}'." + (f" Did you mean '{close[0]}'?" if close else ""))
