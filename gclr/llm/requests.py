"""What goes to a back end and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from gclr.llm.prompt import Prompt


@dataclass(frozen=True)
class Choose:
    prompt: Prompt
    options: tuple[str, ...]


@dataclass(frozen=True)
class Write:
    prompt: Prompt
    schema: dict[str, Any]
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0


Request = Choose | Write


@dataclass(frozen=True)
class Reply:
    """`value` is a log-probability for each option, or JSON text. A row that failed has an `error` instead."""

    value: Any = None
    error: str | None = None
    prompt_tokens: int = 0
    output_tokens: int = 0
    prefix_cached_tokens: int = 0  # of the prompt's: those that the engine did not have to compute

    def with_cost_of(self, other: "Reply") -> "Reply":
        """For a request that took several calls."""
        return replace(
            self,
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            prefix_cached_tokens=self.prefix_cached_tokens + other.prefix_cached_tokens,
        )


class Unanswered(Exception):
    """Some requests must go out in a batch file. A caller with other, independent ones makes those first."""


class RowError(Exception):
    """One request cannot be answered; the others can."""


class Backend(Protocol):
    async def answer(self, requests: Sequence[Request]) -> list[Reply]: ...

    async def check_health(self) -> None: ...

    def close(self) -> None: ...
