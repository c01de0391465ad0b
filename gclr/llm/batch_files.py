"""A folder of numbered requests and results, in OpenAI's batch format."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gclr.io.storage import files_in, local_copy, write_whole
from gclr.llm.chat import Body
from gclr.llm.completion import CallFailed, Completion
from gclr.settings.locations import Location

_MOST_BYTES = 200 * 10**6  # of one file
_NUMBERED = re.compile(r"(requests|results|errors)-([0-9]+)\.jsonl")


@dataclass(frozen=True)
class BatchFiles:
    folder: Location
    most_lines: int = 50_000  # of one file

    def numbers(self, *kinds: str) -> list[int]:
        found = (_NUMBERED.fullmatch(each.name) for each in files_in(self.folder, ".jsonl"))
        return sorted({int(each[2]) for each in found if each and each[1] in kinds})

    def file(self, kind: str, number: int) -> Location:
        return self.folder / f"{kind}-{number}.jsonl"

    def requests(self, number: int) -> Iterator[tuple[str, Body]]:
        return ((line["custom_id"], line.get("body") or {}) for line in _lines(self.file("requests", number)))

    def results(self, number: int) -> Iterator[tuple[str, Completion | CallFailed]]:
        """OpenAI returns its failures in a second file."""
        for kind in ("errors", "results"):
            yield from ((line["custom_id"], _outcome(line)) for line in _lines(self.file(kind, number)))

    def write(self, bodies: Mapping[str, Body]) -> list[Location]:
        """As many new files as the limits call for."""
        batches: list[list[bytes]] = []
        size = 0
        for custom_id, body in bodies.items():
            fields = {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}
            line = json.dumps(fields).encode() + b"\n"
            if not batches or len(batches[-1]) == self.most_lines or size + len(line) > _MOST_BYTES:
                batches, size = [*batches, []], 0
            batches[-1].append(line)
            size += len(line)
        first = max(self.numbers("requests", "results", "errors"), default=0) + 1
        files = [self.file("requests", first + at) for at in range(len(batches))]
        for file, lines in zip(files, batches, strict=True):
            write_whole(file, b"".join(lines))
        return files


def _lines(file: Location) -> Iterator[dict[str, Any]]:
    """A line that cannot be read, as at the end of a broken download, counts as missing."""
    if file.is_file():
        with local_copy(file) as copy, copy.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    if isinstance(fields := json.loads(line), dict) and isinstance(fields.get("custom_id"), str):
                        yield fields


def _outcome(line: dict[str, Any]) -> Completion | CallFailed:
    response = line["response"] if isinstance(line.get("response"), dict) else {}
    status = response.get("status_code") if isinstance(response.get("status_code"), int) else None
    if line.get("error") or status not in (None, 200):
        return CallFailed(status, line.get("error") or response.get("body"))
    try:
        return Completion.of(response.get("body"))
    except CallFailed as failure:
        return failure
