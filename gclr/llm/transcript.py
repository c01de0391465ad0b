"""The record of every request that a run made of its model, and the text that each became."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from gclr.io.storage import local_copy
from gclr.llm.model import Exchange
from gclr.llm.prompt import Document, Prompt
from gclr.llm.requests import Choose, Write
from gclr.settings.locations import Location

TRANSCRIPT = "prompts.jsonl"


def transcript_bytes(history: Iterable[Exchange]) -> bytes:
    return "".join(json.dumps(exchange, default=vars) + "\n" for exchange in history).encode()


def read_transcript(path: Location) -> Iterator[Exchange]:
    with local_copy(path) as copy, copy.open("rb") as lines:
        for record in map(json.loads, lines):
            request: dict[str, Any] = record["request"]
            parts = (Document(**part) if isinstance(part, dict) else part for part in request["prompt"]["parts"])
            request["prompt"] = Prompt(tuple(parts), request["prompt"]["reply_opening"])
            if "options" in request:
                request["options"] = tuple(request["options"])
            yield Exchange(**record | {"request": (Choose if "options" in request else Write)(**request)})
