"""For decoders that cannot follow a schema's patterns: they get it without, and their texts are cut to fit."""

import json
import re
from typing import Any

Schema = dict[str, Any]


def without_patterns(schema: Schema) -> Schema:
    """Azure refuses them, and xgrammar cannot compile one as long as a sentence."""
    fields = {name: {"type": each["type"]} for name, each in schema["properties"].items()}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def longest_match(field: Schema) -> int | None:
    """In characters."""
    found = re.search(r",(\d+)\}", field.get("pattern", ""))
    return int(found[1]) if found else None


def held_to(schema: Schema, fields: dict[str, Any]) -> str:
    """As JSON, with each text ending about where decoding under its pattern would have."""
    return json.dumps({name: _cut(each, fields[name]) for name, each in schema["properties"].items()})


def _cut(field: Schema, value: Any) -> Any:
    if "pattern" not in field or not isinstance(value, str | list):
        return value
    text = value if isinstance(value, str) else ", ".join(map(str, value))
    text = " ".join(text.replace('"', "'").replace("\\", " ").split())
    ends = range(min(len(text), (longest_match(field) or len(text)) + 1), 0, -1)
    between_words = [end for end in ends if text[end : end + 1] in ("", " ")]
    fitting = (text[:end] for end in (*between_words, *ends) if re.match(field["pattern"], text[:end]))
    return next(fitting, text[: ends.start])
